// Some agents signal success whatever happened, and tell of a failure in a member of the reply.
import { member, type Json } from "../../util/json.js";

const NO_ERROR = new Set(["null", "false", "0", '""', "[]", "{}"]);

export function marksFailure(reply: Json, field: string): boolean {
  return !NO_ERROR.has(JSON.stringify(member(reply, field)));
}

/** Whether text that is not JSON looks like an attempt at it, such as JSON that is cut off or follows a warning. */
export function mayMarkFailure(text: string, field: string): boolean {
  const asKey = text.split(field).some((after, index) => index > 0 && /^["']\s*:/.test(after));
  return asKey || /^\s*\{/.test(text);
}
