// The stages of a step, in the standard's order. Each stage either calls the next or asks the host for something.
import type { Retry, Step } from "../language/model.js";
import { isStandard } from "../language/ontology.js";
import { resolveTemplate } from "../language/resolve.js";
import { isObject, member, type Json } from "../util/json.js";
import { absenceInInputs } from "./absent.js";
import type { HostError } from "./actions.js";
import { seekApproval } from "./approval.js";
import { backoffOf, mayRetry } from "./backoff.js";
import { addCheckpoint, spendCheckpoint } from "./checkpoints.js";
import { failsAsBefore } from "./code.js";
import { defer, reasonToDefer, takeDeferral } from "./deferral.js";
import { applyEarlierEdit } from "./edits.js";
import { TOO_SLOW, type Fault } from "./faults.js";
import { removePass } from "./frames.js";
import { passesGates } from "./gates.js";
import { flowCalls } from "./history.js";
import { continueNested, ITEMS, openNested, refusalOfInvoke, retryOfInvoke } from "./invoke.js";
import { resumeLoop } from "./loop-state.js";
import {
  ask,
  isConcurrent,
  note,
  noteEnd,
  stepKeyOf,
  storeInputs,
  storeOutput,
  type At,
  type Machine,
} from "./machine.js";
import { forgetLatestPass, rememberFailure } from "./passes.js";
import { mayAct } from "./program.js";
import { countQuorum } from "./quorum.js";
import { rememberEvent, takeReusableEvent } from "./received.js";
import { changeFor, endRerun, isRerunning } from "./recheck.js";
import { amendRecord, supersedeRecord } from "./records.js";
import { recover } from "./recovery.js";
import { earlierOutput, earlierPasses, rememberOutput, rememberPass } from "./restart.js";
import { markReused, reusableOutput } from "./reuse.js";
import { holds, resolveObject, scopeOf } from "./scope.js";
import { passIdOf, questions, stepInputs, stepKey, stores, type Frame, type Pass } from "./state.js";
import { awaitDelegate, awaitEvent, refusalOfWait } from "./wait.js";

export function enter(machine: Machine, frame: Frame, index: number): void {
  const queued = takeDeferral(machine, frame, index);
  const pass = queued?.kept ?? openPass(machine, frame, index, queued?.record ?? null);
  frame.passes.push(pass);
  const at = machine.at(frame, pass);
  rememberPass(at);
  if (pass.child === undefined) forgetLatestPass(at);
  if (frame.resumed || isRerunning(at)) stores.delete(machine.cells, stepKeyOf(at));

  const reason = reasonToDefer(at);
  if (reason) return defer(at, reason);
  if (pass.child !== undefined) return continueNested(at);
  if (machine.state.reusing && !pass.call) resumeLoop(at);
  note(at, "step_started", { capability: at.step.capability, pass: passIdOf(pass) });
  if (!pass.call || !failsAsBefore(at)) checkCondition(at);
}

function openPass(machine: Machine, frame: Frame, index: number, queuedRecord: number | null): Pass {
  const call = frame.history && flowCalls.get(machine.cells, stepKey(frame.id, index));
  const trail = `${frame.trail}${call?.within ?? ""}${machine.openRegion()}/`;
  const lane = call || isConcurrent(machine, machine.planOf(frame).step(index)) ? trail : frame.lane;
  const pass = { step: index, call, trail, lane, pending: null, deadline: null, attempt: 0 };
  return queuedRecord === null ? pass : { ...pass, record: queuedRecord, queued: true };
}

function checkCondition(at: At): void {
  const { condition, skipIfFalse, delayMs } = at.step;
  if (condition && !holds(at, condition, "condition")) {
    const message = `its condition is false: ${condition.text}`;
    return skipIfFalse ? skip(at, message) : fail(at, { code: "R403", message, reason: "gate" });
  }
  if (!passesGates(at, "before")) return;
  if (delayMs === null || reusableOutput(at) !== undefined) return bindInputs(at);
  const until = endOfWait(at, delayMs);
  note(at, "delay_started", { until });
  ask(at, { kind: "Sleep", until, reason: "delay" });
}

/** A time that a function has given goes before a length. */
function endOfWait({ machine, pass }: At, ms: number): number {
  return machine.after(pass.call?.until === undefined ? ms : Math.max(0, pass.call.until - machine.state.now));
}

export function bindInputs(at: At): void {
  const { step, pass } = at;
  // Those of a function's call are stored with it.
  if (!pass.call) {
    const inputs = resolveObject(at, step.bindings);
    if (typeof inputs === "string")
      return object(at, { code: "R402", message: `its inputs are ${inputs}`, reason: "refused" });
    const items = step.forEach && { [ITEMS]: resolveTemplate(step.forEach.items, scopeOf(at)) };
    storeInputs(at, items ? { ...inputs, ...items } : inputs);
  }
  applyEarlierEdit(at);
  const rechecked = changeFor(at)?.output;
  const earlier = reusableOutput(at);
  if (rechecked !== undefined) {
    succeed(at, rechecked);
  } else if (earlier !== undefined) {
    markReused(at);
    reuse(at, earlier);
  } else if ((mayAct(step) || step.forEach) && earlierPasses(at).length > 0) {
    ask(at, { kind: "Unwind", retrying: false, restarting: true });
  } else {
    const received = step.wait && (earlierOutput(at) ?? takeReusableEvent(at));
    if (!received) return authorise(at);
    note(at, "event_kept");
    reuse(at, received);
  }
}

export function reuse(at: At, output: Json): void {
  if (at.pass.record !== undefined) supersedeRecord(at.machine, at.pass.record, "its output was reused");
  succeed(at, output);
}

export function authorise(at: At): void {
  const { step } = at;
  const absence = absenceInInputs(at);
  if (absence) return object(at, absence);
  if (!step.approval) return secureCheckpoint(at);
  // Nobody should be asked to approve a call that is bound to be refused.
  const refusal = step.capability === "invoke" && refusalOfInvoke(at);
  if (refusal) return refuse(at, refusal);
  seekApproval(at, step.approval);
}

/** A value that the author has a workflow check is theirs to refuse. */
function refuse(at: At, fault: Fault): void {
  if (at.step.capability === "invoke" && !refusalOfInvoke(at, "names")) fail(at, fault);
  else object(at, fault);
}

/** Whether the author has said what such a failure leads to. */
export function isHandled({ step }: At, code: string): boolean {
  return step.continueOnError ?? step.failureModes.some(({ onError }) => onError.includes(code));
}

/** For a bug or a limit, which is no reason to undo anything. */
export function object(at: At, fault: Fault): void {
  if (isHandled(at, fault.code) || !at.machine.hasMuchToLose()) fail(at, fault);
  else ask(at, { kind: "Suspend", fault });
}

export function secureCheckpoint(at: At): void {
  if (!at.step.requiresCheckpoint || spendCheckpoint(at)) attempt(at);
  else ask(at, { kind: "CreateCheckpoint", failureMode: null });
}

export function attempt(at: At): void {
  const { machine, frame, pass, step } = at;
  const refusal = step.capability === "invoke" ? refusalOfInvoke(at) : refusalOfWait(at);
  if (refusal) return refuse(at, refusal);
  pass.attempt++;
  pass.attempting = true;
  if (step.capability === "invoke") return openNested(at);
  if (step.quorum) return countQuorum(at, step.quorum);
  if (pass.call?.kind === "sleep") return succeed(at, {});
  if (pass.call?.kind === "undo")
    return ask(at, { kind: "Unwind", retrying: false, trail: frame.trail + (pass.call.within ?? "") });

  const deadline = step.timeoutMs === null ? null : endOfWait(at, step.timeoutMs);
  if (pass.call?.types) return ask(at, { kind: "AwaitMessage", types: pass.call.types }, deadline);
  if (step.wait && step.capability !== "delegate") return awaitEvent(at, step.wait, deadline);
  const replaces = frame.delegated[step.index] ?? null;
  if (pass.key === undefined || replaces !== null) pass.key = machine.state.counts.actions + 1;
  amendRecord(at, "approved", { key: pass.key });
  ask(at, { kind: "InvokeCapability", key: pass.key, replaces }, deadline);
}

/** A standard capability has a contract. Any other may give any value. */
export function flawOfOutput({ capability, requiredOutputs }: Step, output: Json): string | null {
  if (!isObject(output)) return isStandard(capability) ? "its output is not an object" : null;
  const missing = requiredOutputs.filter((key) => !Object.hasOwn(output, key));
  return missing.length > 0 ? `its output lacks ${missing.join(", ")}` : null;
}

export function takeOutput(at: At, output: Json, deadline: number | null): void {
  const { wait } = at.step;
  const message = flawOfOutput(at.step, output);
  if (message !== null) failAttempt(at, { code: "R402", message, reason: "invalid_output" });
  else if (wait && isObject(output)) awaitDelegate(at, wait, output, deadline);
  else succeed(at, output);
}

export function takeError(
  at: At,
  { code, message, reason, final, cause, thrown, retryAfterMs, deservesRetry }: HostError,
  kept: string[],
): void {
  failAttempt(
    at,
    {
      code: kept.includes(code) ? code : "R402",
      message,
      ...(reason && { reason }),
      ...(cause && { cause }),
      ...(thrown && { thrown }),
    },
    { final, retryAfterMs, deservesRetry },
  );
}

export function timeOut(at: At): void {
  failAttempt(at, { code: "R401", message: TOO_SLOW, reason: "timeout" });
}

function retryOf(at: At): Retry {
  return at.step.capability === "invoke" ? retryOfInvoke(at) : at.step.retry;
}

/** @param options `unwind` undoes a nested run even if no retry follows. */
export function failAttempt(
  at: At,
  fault: Fault,
  options: Pick<HostError, "final" | "retryAfterMs" | "deservesRetry"> & { unwind?: boolean } = {},
): void {
  const { pass, step } = at;
  const retry = retryOf(at);
  const max = Math.max(retry.max, options.deservesRetry ? 1 : 0);
  const retrying = !options.final && mayRetry(at, { ...retry, max }, options.retryAfterMs);
  const mayHaveActed = mayAct(step) || (step.capability === "invoke" && retrying);
  pass.fault = fault;
  noteEnd(at, "attempt_failed", fault);
  if (mayHaveActed || options.unwind) ask(at, { kind: "Unwind", retrying });
  else retryOrFail(at, fault, retrying);
}

export function retryOrFail(at: At, fault: Fault, retrying: boolean): void {
  if (!retrying) return fail(at, fault);
  const ms = backoffOf(at, retryOf(at));
  note(at, "retry", { code: fault.code, message: fault.message, attempt: at.pass.attempt, backoff_ms: ms });
  if (ms === 0) attempt(at);
  else ask(at, { kind: "Sleep", until: at.machine.after(ms), reason: "backoff" });
}

export function succeed(at: At, output: Json): void {
  const { machine, frame, pass, step } = at;
  if (step.capability === "checkpoint") {
    const id = member(output, "checkpoint_id");
    const { runId, counts } = machine.state;
    addCheckpoint(at, typeof id === "string" ? id : `${runId}:${frame.workflow}:${step.index}:${counts.checkpoints}`);
  }
  storeOutput(at, output);
  if (isObject(output)) {
    rememberOutput(at, output);
    rememberEvent(at, output);
  }
  amendRecord(at, "approved", { status: "executed" });
  pass.attempting = pass.queued = false;
  delete pass.fault;
  noteEnd(at, "step_completed");
  if (passesGates(at, "after")) recover(at);
}

export function fail(at: At, fault: Fault): void {
  at.pass.fault = fault;
  at.pass.attempting = false;
  amendRecord(at, "approved", { status: "failed", fault });
  rememberFailure(at);
  noteEnd(at, "step_failed", fault);
  recover(at);
}

export function skip(at: At, reason: string): void {
  note(at, "step_skipped", { reason });
  // A recheck must not run the step with inputs that it had before a loop, or was refused approval for.
  stepInputs.delete(at.machine.cells, stepKeyOf(at));
  leave(at);
}

/** Ends the pass. A queued action that was never put to anyone goes with it. */
export function leave(at: At): void {
  const { machine, frame, pass, step } = at;
  removePass(frame, pass);
  if (pass.queued && pass.record !== undefined) supersedeRecord(machine, pass.record, "the step did not run");
  if (step.approval) questions.delete(machine.cells, stepKeyOf(at));
  endRerun(at);
}

/** Ends the pass of a step that has failed, though the workflow goes on. */
export function goOnFrom(at: At): void {
  if (at.step.capability === "invoke") at.machine.orphaned.push(at.pass.trail);
  leave(at);
}
