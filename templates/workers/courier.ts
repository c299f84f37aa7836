// An agent. Its reply is what it returns, and whatever it throws has the call rolled back.
interface Request {
  call_id: string;
  input: { postcode: string };
}

export function book({ call_id, input }: Request): { booking: string } {
  if (input.postcode === "00000") throw new Error("no van goes there");
  return { booking: call_id };
}

export function cancel({ call_id }: Request): { cancelled: string } {
  return { cancelled: call_id };
}
