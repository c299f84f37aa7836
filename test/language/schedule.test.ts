import { expect, test } from "vitest";
import { nextFireTime } from "../../src/language/schedule.js";
import { parseCron } from "../../src/language/syntax/cron.js";

function fireTimes(cron, timezone, from, count) {
  let time = Date.parse(from);
  return Array.from({ length: count }, () =>
    new Date((time = nextFireTime({ cron, timezone }, time))).toISOString().slice(5, 16),
  );
}

test("a time that the clocks skip fires once, by the offset from before the change", () => {
  expect(fireTimes("30 2 * * *", "America/New_York", "2027-03-13T00:00Z", 3)).toEqual([
    "03-13T07:30",
    "03-14T07:30",
    "03-15T06:30",
  ]);
  expect(fireTimes("30 2 * * *", "America/New_York", "2027-03-14T07:10Z", 1)).toEqual(["03-14T07:30"]);
});

test("a time that the clocks repeat fires once, at its first occurrence", () => {
  expect(fireTimes("30 1 * * *", "America/New_York", "2027-11-06T00:00Z", 3)).toEqual([
    "11-06T05:30",
    "11-07T05:30",
    "11-08T06:30",
  ]);
  expect(fireTimes("*/30 * * * *", "America/New_York", "2027-11-07T04:59Z", 3)).toEqual([
    "11-07T05:00",
    "11-07T05:30",
    "11-07T07:00",
  ]);
});

test("times that fall on one instant fire once, and all in order", () => {
  expect(fireTimes("15,45 2,3 * * *", "America/New_York", "2027-03-14T00:00Z", 3)).toEqual([
    "03-14T07:15",
    "03-14T07:45",
    "03-15T06:15",
  ]);
});

test("zones that are off by part of an hour, and either day field matching", () => {
  expect(fireTimes("0 9 1 * MON", "Asia/Kathmandu", "2027-05-29T00:00Z", 3)).toEqual([
    "05-31T03:15",
    "06-01T03:15",
    "06-07T03:15",
  ]);
});

test("`every` fires at multiples of its interval since the epoch", () => {
  expect([999, 1000, 1001].map((after) => nextFireTime({ everyMs: 1000 }, after))).toEqual([1000, 2000, 2000]);
});

test.each([
  ["0 0 */1 * 1", ["03-01", "03-08", "03-15"]],
  ["0 0 */2 * MON", ["03-01", "03-15", "03-29"]],
  ["0 0 */7,8 * 1,2", ["03-01", "03-08", "03-15"]],
  ["0 0 13 * */5", ["06-13", "08-13", "02-13"]],
  ["0 0 1-31/10 * 1", ["03-01", "03-08", "03-11"]],
])("as in crontab, both day fields must match if either starts with *: %s", (written, days) => {
  const fired = fireTimes(parseCron(written).cron, "UTC", "2027-02-28T00:00Z", 3);
  expect(fired).toEqual(days.map((day) => `${day}T00:00`));
});

test("a date that never comes is refused, whatever weekday starts with *", () => {
  expect(parseCron("0 0 30 2 */2")).toHaveProperty("error");
});
