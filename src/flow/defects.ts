// The errors of a function that are a bug or a limit, and so suspend its run. Any other was thrown on purpose.
import { framesOf } from "../util/frames.js";
import { safeMessageOf } from "../util/thrown.js";
import { FlowError } from "../workflows.js";

/** By a registered symbol, since the function may have another copy of invoq than its worker. */
const DEFECT = Symbol.for("invoq.defect");

export function defect(message: string, reason: string): FlowError {
  return Object.assign(new FlowError(message, { reason }), { [DEFECT]: true });
}

export function isDefect(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.some(isDefect);
  const isThrownByTheLanguage = [TypeError, ReferenceError, RangeError, SyntaxError].some(
    (kind) => error instanceof kind,
  );
  return isThrownByTheLanguage || (error instanceof Object && DEFECT in error);
}

export function causeOf(error: unknown): { reason: string; message: string } {
  const message = safeMessageOf(error);
  if (error instanceof FlowError && error.reason) return { reason: error.reason, message };
  if (!(error instanceof Error)) return { reason: "workflow_error", message };
  const place = /([^/\\(\s?]+)(?:\?\S*?)?(:\d+):\d+\)?$/.exec(
    framesOf(error).find((frame) => /[/\\]/.test(frame)) ?? "",
  );
  return {
    reason: "workflow_error",
    message: `${error.name}: ${message}${place ? ` (${place.slice(1).join("")})` : ""}`,
  };
}
