// An agent. Its reply is what it returns, and whatever it throws has the call rolled back.
import type { AgentRequest } from "invoq";

export function book({ call_id, input }: AgentRequest<{ postcode: string }>): { booking: string } {
  if (input.postcode === "00000") throw new Error("no van goes there");
  return { booking: call_id };
}

export function cancel({ call_id }: AgentRequest): { cancelled: string } {
  return { cancelled: call_id };
}
