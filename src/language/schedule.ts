// When a schedule trigger fires.
import { LRUCache } from "lru-cache";
import type { Schedule } from "./model.js";
import { timesOf } from "./syntax/cron.js";

export { isTimeZone, parseCron } from "./syntax/cron.js";

const DAY_MS = 86_400_000;

type Cron = Extract<Schedule, { cron: string }>;

/** Many customers' schedules share an expression, and it takes a millisecond to work one out. */
const known = new LRUCache<string, { after: number; next: number }>({ max: 5000 });
const formats = new LRUCache<string, Intl.DateTimeFormat>({
  max: 500,
  memoMethod: (timeZone) => new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }),
});

/** The first fire time later than `after`. */
export function nextFireTime(schedule: Schedule, after: number): number {
  if ("everyMs" in schedule) return (Math.floor(after / schedule.everyMs) + 1) * schedule.everyMs;
  const key = `${schedule.cron} ${schedule.timezone}`;
  const last = known.get(key);
  if (last && last.after <= after && after < last.next) return last.next;
  const next = nextCronTime(schedule, after);
  known.set(key, { after, next });
  return next;
}

function nextCronTime(schedule: Cron, after: number): number {
  // The expression is matched against the clock on the wall, which is written here as if it were UTC.
  const offsetAt = offsetsOf(schedule.timezone);
  const from = after + Math.min(offsetAt(after - DAY_MS), offsetAt(after));
  const wallTimes = timesOf(schedule.cron, from);
  for (let earliest = Infinity; ;) {
    const { instant, skipped } = instantOf(wallTimes.next().value, offsetAt);
    if (instant <= after) continue;
    earliest = Math.min(earliest, instant);
    // A time that the clocks skipped lands among later ones, so one of those may still come first.
    if (!skipped) return earliest;
  }
}

/** A repeated time means its first occurrence, and a skipped one keeps the offset from before the change. */
function instantOf(wall: number, offsetAt: (instant: number) => number): { instant: number; skipped: boolean } {
  const offsets = [offsetAt(wall - DAY_MS), offsetAt(wall + DAY_MS)] as const;
  const fitting = offsets.find((offset) => offsetAt(wall - offset) === offset);
  return { instant: wall - (fitting ?? offsets[0]), skipped: fitting === undefined };
}

function offsetsOf(timeZone: string): (instant: number) => number {
  const format = formats.memo(timeZone);
  return (instant) => {
    const [, sign = "+", hours = "0", minutes = "0"] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(instant)) ?? [];
    return Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  };
}
