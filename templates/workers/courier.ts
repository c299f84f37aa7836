// An agent. Its reply is what it returns, and whatever it throws has the call rolled back.
import type { AgentRequest, Verdict } from "invoq";

// Stands in for the courier's own records, which outlive any worker.
const bookings = new Set<string>();

export function book({ call_id, input }: AgentRequest<{ postcode: string }>): { booking: string } {
  if (input.postcode === "00000") throw new Error("no van goes there");
  bookings.add(call_id);
  return { booking: call_id };
}

export function cancel({ call_id }: AgentRequest): { cancelled: string } {
  bookings.delete(call_id);
  return { cancelled: call_id };
}

// Is asked about a call that was lost.
export function status({ call_id }: AgentRequest): Verdict<{ booking: string }> {
  return bookings.has(call_id) ? { outcome: "happened", output: { booking: call_id } } : { outcome: "not_happened" };
}
