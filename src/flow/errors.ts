// A step's failure as the function sees it, and what the function throws as the run's failure.
import { reasonOf, type Failure, type Thrown } from "../engine/faults.js";
import { messageOf } from "../errors.js";
import { safeMessageOf, thrownOf } from "../util/thrown.js";
import { FlowError } from "../workflows.js";

const failures = new WeakMap<object, Failure>();

export function errorFor(failure: Failure): FlowError {
  const { message, code, storeAs: step, thrown } = failure;
  const cause = failure.cause ? errorFor(failure.cause) : thrown && restored(thrown);
  const error = new FlowError(message, {
    reason: reasonOf(failure),
    code,
    step,
    ...(cause && { cause }),
  });
  failures.set(error, failure);
  if (cause && !failure.cause) failures.set(cause, failure);
  return error;
}

function restored({ message, cause, ...members }: Thrown): Error {
  return Object.assign(new Error(message, cause && { cause: restored(cause) }), members);
}

/** The error itself if it is a call's, or else the one that it gives as its cause. */
export function callErrorIn(error: unknown): object | undefined {
  const cause: unknown = error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause;
  return [error, cause].find((one): one is object => one instanceof Object && failures.has(one));
}

/**
 * A call's error that nothing has caught fails the run as it would a YAML run.
 * @param thrown What its calls have thrown. One whose message the error quotes is its cause, which a retry tries again.
 */
export function failureFor(error: unknown, workflow: string, thrown: unknown[] = []): Failure {
  const message = safeMessageOf(error);
  const source = callErrorIn(error) ?? callErrorIn(thrown.findLast((one) => comesOf(error, one)));
  const cause = source && failures.get(source);
  if (cause && source === error) return { ...cause, workflow: cause.workflow || workflow };
  const reason = (error instanceof FlowError && error.reason) || "workflow_error";
  const isPlain = error instanceof FlowError && error.cause === undefined;
  const origin = cause ? { cause } : { thrown: isPlain ? undefined : thrownOf(error) };
  return { code: "R402", message, reason, workflow, step: null, storeAs: null, ...origin };
}

/** Whether the error is that one, gives it as its cause, or quotes its message. */
export function comesOf(error: unknown, source: unknown): boolean {
  if (error === source || (error instanceof Error && error.cause === source)) return true;
  return messageOf(source) !== "" && safeMessageOf(error).includes(messageOf(source));
}

const LOST_RACE = "lost_race";

/** What the calls of a branch throw once it has lost. */
export function lostRace(): FlowError {
  const message = "its branch has lost a flow.race, and was stopped";
  return errorFor({ code: "R402", message, reason: LOST_RACE, workflow: "", step: null, storeAs: null });
}

export function isOfLostRace(error: unknown): boolean {
  return failures.get(callErrorIn(error) ?? {})?.reason === LOST_RACE;
}
