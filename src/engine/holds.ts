// A call that has lost a `Promise.race` takes no approval, event or message. It is only put on hold, since the function may
// await it again.
import type { At } from "./machine.js";
import type { History } from "./history.js";

/** Whether it waits for an approval, an event or a message. The event of a `delegate` is the result of work that has begun. */
export function isListening({ step, pass: { pending } }: At): boolean {
  if (pending?.kind === "AwaitEvent") return step.capability !== "delegate";
  return pending?.kind === "RequestApproval" || pending?.kind === "AwaitMessage";
}

/** Whether it is listening, or is a nested run that does nothing else. */
export function isParked(at: At): boolean {
  const { machine, pass } = at;
  const nested = machine.frame(pass.child);
  if (!nested) return isListening(at);
  const isBehind = nested.history !== undefined && nested.history.seen < nested.history.outcomes;
  return !isBehind && nested.passes.length > 0 && nested.passes.every((own) => isParked(machine.at(nested, own)));
}

export function isLost(at: At): boolean {
  return isListening(at) && isInLoser(at);
}

export function isInLoser(at: At): boolean {
  return isPartOf(at, ({ lost }) => lost);
}

/** Until a function has been told all that has happened, any call that it races may turn out to have lost. */
export function isOnHold(at: At): boolean {
  return isLost(at) || (isListening(at) && isPartOf(at, ({ seen, outcomes, raced }) => (seen < outcomes ? raced : [])));
}

/** Whether the step's function, and each above it, has been told all that has happened. Until then it may yet be stopped. */
export function isUpToDate({ machine, frame }: At): boolean {
  const caller = machine.callerOf(frame);
  return frame.history?.seen === frame.history?.outcomes && (caller === undefined || isUpToDate(caller));
}

/** Whether the step is one of these calls, or is nested in one. */
function isPartOf({ machine, frame, pass }: At, callsOf: (history: History) => number[] | undefined): boolean {
  if (frame.history && callsOf(frame.history)?.includes(pass.step)) return true;
  const caller = machine.callerOf(frame);
  return caller !== undefined && isPartOf(caller, callsOf);
}
