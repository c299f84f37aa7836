const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SHORT = /^(\d+)(ms|s|m|h|d)$/;
const ISO_8601 = /^P(?!$)(?:(\d+)D)?(?:T(?!$)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,9}))?S)?)?$/;

/** Milliseconds, rounded up, of `90s` or `PT1M30S`. Null for anything else. */
export function parseDuration(text: string): number | null {
  const ms = parseShort(text) ?? parseIso(text);
  return ms === null ? null : Math.min(ms, Number.MAX_SAFE_INTEGER);
}

function parseShort(text: string): number | null {
  const [, count, unit = ""] = SHORT.exec(text) ?? [];
  const unitMs = UNIT_MS[unit];
  return unitMs === undefined ? null : Number(count) * unitMs;
}

function parseIso(text: string): number | null {
  const match = ISO_8601.exec(text);
  if (!match) return null;
  const [, days = 0, hours = 0, minutes = 0, seconds = 0, fraction = ""] = match;
  const wholeSeconds = ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds);
  const nanoseconds = Number(fraction.padEnd(9, "0"));
  return wholeSeconds * 1000 + Math.ceil(nanoseconds / 1e6);
}
