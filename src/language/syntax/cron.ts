import { CronExpressionParser } from "cron-parser";
import { messageOf } from "../../errors.js";

const FIELDS = ["minute", "hour", "dayOfMonth", "month", "dayOfWeek"] as const;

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
    CronExpressionParser.parse(cron, { currentDate: 0, tz: "UTC" }).next();
    return { cron };
  } catch (error) {
    return { error: messageOf(error) };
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
function withoutRepeats(field: string, name: (typeof FIELDS)[number]): string {
  const items = field.split(",");
  if (items.length === 1) return field;
  const values = items.flatMap((item) => {
    const alone = CronExpressionParser.parse(FIELDS.map((other) => (other === name ? item : "*")).join(" "));
    return alone.fields[name].values.map((value) => (name === "dayOfWeek" ? Number(value) % 7 : Number(value)));
  });
  const distinct = new Set(values);
  return distinct.size === values.length ? field : [...distinct].join(",");
}
