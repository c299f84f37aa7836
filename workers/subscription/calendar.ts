// In UTC.

export function daysAfter(date: Date | number, days: number): Date {
  return new Date(Number(date) + days * 86_400_000);
}

/** In a month that lacks the day, it is that month's last. */
export function monthsAfter(date: Date, months: number): Date {
  const later = new Date(date);
  later.setUTCMonth(date.getUTCMonth() + months);
  if (later.getUTCDate() !== date.getUTCDate()) later.setUTCDate(0);
  return later;
}
