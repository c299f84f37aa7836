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

/** A call's error that nothing has caught fails the run as it would a YAML run. */
export function failureFor(error: unknown, workflow: string): Failure {
  const known = (thrown: unknown): Failure | undefined => (thrown instanceof Object ? failures.get(thrown) : undefined);
  const cause =
    error instanceof Error ? known(error instanceof AggregateError ? error.errors[0] : error.cause) : undefined;
  const reason = (error instanceof FlowError && error.reason) || "workflow_error";
  const message = messageOf(error).slice(0, 4000).toWellFormed();
  return (
    known(error) ?? { code: "R402", message, reason, workflow, step: null, storeAs: null, ...(cause && { cause }) }
  );
}
