// A step's failure as the function sees it, and what the function throws as the run's failure.
import { reasonOf, type Failure } from "../engine/faults.js";
import { messageOf } from "../errors.js";
import { FlowError } from "../workflows.js";

const failures = new WeakMap<object, Failure>();

export function errorFor(failure: Failure): FlowError {
  const { message, code, storeAs: step, cause } = failure;
  const error = new FlowError(message, {
    reason: reasonOf(failure),
    code,
    step,
    ...(cause && { cause: errorFor(cause) }),
  });
  failures.set(error, failure);
  return error;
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
  const message = messageOf(error).slice(0, 4000).toWellFormed();
  const source = callErrorIn(error) ?? callErrorIn(thrown.findLast((one) => message.includes(messageOf(one))));
  const cause = source && failures.get(source);
  if (cause && source === error) return cause;
  const reason = (error instanceof FlowError && error.reason) || "workflow_error";
  return { code: "R402", message, reason, workflow, step: null, storeAs: null, ...(cause && { cause }) };
}
