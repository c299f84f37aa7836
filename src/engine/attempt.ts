// One attempt at a step's capability, and whether another follows a failure.
import type { Retry } from "../language/model.js";
import { isObject, type Json } from "../util/json.js";
import type { HostError } from "./actions.js";
import { openNested, refusalOfInvoke, retryOfInvoke } from "./invoke.js";
import { ask, note, type At } from "./machine.js";
import { mayAct } from "./program.js";
import { countQuorum } from "./quorum.js";
import { amendRecord } from "./records.js";
import { TOO_SLOW, type Fault } from "./state.js";
import { fail, succeed } from "./step.js";
import { awaitDelegate, awaitEvent, refusalOfWait } from "./wait.js";

export function attempt(at: At): void {
  const { machine, frame, pass, step } = at;
  const refusal = step.capability === "invoke" ? refusalOfInvoke(at) : refusalOfWait(at);
  if (refusal) return fail(at, refusal);
  pass.attempt++;
  pass.attempting = true;
  if (step.capability === "invoke") return openNested(at);
  if (step.quorum) return countQuorum(at, step.quorum);

  const deadline = step.timeoutMs === null ? null : machine.after(step.timeoutMs);
  if (step.wait && step.capability !== "delegate") return awaitEvent(at, step.wait, deadline);
  const replaces = frame.delegated[step.index] ?? null;
  if (pass.key === undefined || replaces !== null) pass.key = machine.state.counts.actions + 1;
  amendRecord(at, "approved", { key: pass.key });
  ask(at, { kind: "InvokeCapability", key: pass.key, replaces }, deadline);
}

export function takeOutput(at: At, output: Json, deadline: number | null): void {
  const { requiredOutputs, wait } = at.step;
  const invalid = (message: string): void => failAttempt(at, { code: "R402", message, reason: "invalid_output" });
  if (!isObject(output)) return invalid("its output is not an object");
  const missing = requiredOutputs.filter((key) => !Object.hasOwn(output, key));
  if (missing.length > 0) return invalid(`its output lacks ${missing.join(", ")}`);
  if (wait) awaitDelegate(at, wait, output, deadline);
  else succeed(at, output);
}

export function takeError(at: At, { code, message, reason, final, cause }: HostError, kept: string[]): void {
  failAttempt(
    at,
    { code: kept.includes(code) ? code : "R402", message, ...(reason && { reason }), ...(cause && { cause }) },
    { final },
  );
}

export function timeOut(at: At): void {
  failAttempt(at, { code: "R401", message: TOO_SLOW, reason: "timeout" });
}

function retryOf(at: At): Retry {
  return at.step.capability === "invoke" ? retryOfInvoke(at) : at.step.retry;
}

/** @param options `unwind` undoes a nested run even if no retry follows. */
export function failAttempt(at: At, fault: Fault, options: { final?: boolean; unwind?: boolean } = {}): void {
  const { pass, step } = at;
  const retrying = !options.final && pass.attempt <= retryOf(at).max;
  const mayHaveActed = mayAct(step) || (step.capability === "invoke" && retrying);
  pass.fault = fault;
  if (mayHaveActed || options.unwind) ask(at, { kind: "Unwind", retrying });
  else retryOrFail(at, fault, retrying);
}

export function retryOrFail(at: At, fault: Fault, retrying: boolean): void {
  if (!retrying) return fail(at, fault);
  const failed = at.pass.attempt;
  const seconds = { none: 0, linear: failed, exponential: 2 ** Math.min(failed - 1, 32) }[retryOf(at).backoff];
  note(at, "retry", { code: fault.code, message: fault.message, attempt: failed, backoff_ms: seconds * 1000 });
  if (seconds === 0) attempt(at);
  else ask(at, { kind: "Sleep", until: at.machine.after(seconds * 1000), reason: "backoff" });
}
