// A function agent that stands in for a language model: it drafts a refund from what the customer wrote.
import { z } from "zod";

const requestSchema = z.object({
  input: z.object({ customer: z.string(), message: z.string(), paid_cents: z.int() }),
});

interface Draft {
  /** Absent when the message names no amount. */
  cents?: number;
  reply: string;
}

function centsAskedFor(message: string, paidCents: number): number | null {
  if (/\bfull refund\b/i.test(message)) return paidCents;
  const euros = /(?<![\d.,])(\d+(?:\.\d\d?)?) ?EUR\b/.exec(message)?.[1];
  return euros === undefined ? null : Math.min(Math.round(Number(euros) * 100), paidCents);
}

export function draft(request: unknown): Draft {
  const { customer, message, paid_cents } = requestSchema.parse(request).input;
  const cents = centsAskedFor(message, paid_cents);
  if (cents === null) return { reply: `Dear ${customer}, how much would you like back?` };
  return { cents, reply: `Dear ${customer}, we have refunded ${(cents / 100).toFixed(2)} EUR.` };
}
