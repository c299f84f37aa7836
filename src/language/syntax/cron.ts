import { CronExpressionParser } from "cron-parser";
import { messageOf } from "../../errors.js";

const FIELDS = ["minute", "hour", "dayOfMonth", "month", "dayOfWeek"] as const;
type Field = (typeof FIELDS)[number];

/** The parser also knows seconds, `L`, `#`, `?` and `H`, which the standard does not. */
const ITEM = /^(?:\*|(?:\d+|[a-z]{3})(?:-(?:\d+|[a-z]{3}))?)(?:\/\d+)?$/i;

/** A five-field cron expression in a form that BullMQ's scheduler takes, or why there is none. */
export function parseCron(text: string): { cron: string } | { error: string } {
  const fields = text.trim().split(/\s+/);
  if (/^(?:CRON_)?TZ=/.test(text.trim())) return { error: 'the time zone belongs in "timezone"' };
  if (fields.length !== FIELDS.length) return { error: `it has ${fields.length} fields instead of 5` };
  const odd = fields.flatMap((field) => field.split(",")).find((item) => !ITEM.test(item));
  if (odd !== undefined) return { error: `"${odd}" is not a value, a range or a step` };
  try {
    const cron = FIELDS.map((name, position) => withoutRepeats(fields[position] ?? "", name)).join(" ");
    // Asking for a fire time exposes a date that never comes.
    timesOf(cron, 0).next();
    return { cron };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

/** The times in UTC, later than `after`, that match an expression from `parseCron`. */
export function* timesOf(cron: string, after: number): Generator<number, never> {
  const [minute, hour, day = "", month, weekday = ""] = cron.split(" ");
  // In crontab either day field may match, unless one starts with "*". The parser heeds only a "*" that stands alone.
  const needsBoth = day.startsWith("*") || weekday.startsWith("*");
  const weekdays = valuesOf(needsBoth ? weekday : "*", "dayOfWeek");
  const expression = [minute, hour, day, month, needsBoth ? "*" : weekday].join(" ");
  for (let time = after; ;) {
    time = CronExpressionParser.parse(expression, { currentDate: time, tz: "UTC" }).next().getTime();
    if (weekdays.includes(new Date(time).getUTCDay())) yield time;
    else time = new Date(time).setUTCHours(23, 59);
  }
}

export function isTimeZone(name: string): boolean {
  try {
    new Intl.DateTimeFormat("en", { timeZone: name });
    // Newer versions of Intl also take offsets, which are not IANA names.
    return /^[A-Za-z]/.test(name);
  } catch {
    return false;
  }
}

/** Cron lets the items of a list overlap, as in `0,7` for Sunday, but the parser refuses that. */
function withoutRepeats(field: string, name: Field): string {
  const [first = "", ...others] = field.split(",");
  const values = [first, ...others].flatMap((item) => valuesOf(item, name));
  const distinct = [...new Set(values)];
  if (others.length === 0 || distinct.length === values.length) return field;
  if (!name.startsWith("day") || !first.startsWith("*")) return distinct.join(",");
  const covered = valuesOf(first, name);
  return [first, ...distinct.filter((value) => !covered.includes(value))].join(",");
}

function valuesOf(field: string, name: Field): number[] {
  const alone = CronExpressionParser.parse(FIELDS.map((other) => (other === name ? field : "*")).join(" "));
  return alone.fields[name].values.map((value) => (name === "dayOfWeek" ? Number(value) % 7 : Number(value)));
}
