// Hands the host's answer, or the passing of time, to the stage that is waiting for it.
import type { Action, Response } from "./actions.js";
import { decide, expire } from "./approval.js";
import { addCheckpoint, invalidateCheckpoints } from "./checkpoints.js";
import { drive } from "./frames.js";
import { failNested } from "./invoke.js";
import { END_OF_TIME, note, type At, type Machine } from "./machine.js";
import { compareSource, failRecheck } from "./recheck.js";
import { failFrame, failRollback, followRecovery } from "./recovery.js";
import type { Pass } from "./state.js";
import {
  attempt,
  authorise,
  bindInputs,
  fail,
  failAttempt,
  object,
  retryOrFail,
  reuse,
  secureCheckpoint,
  succeed,
  takeError,
  takeOutput,
  timeOut,
} from "./step.js";
import { dropEvent, mismatch, takeEvent, timeOutWait } from "./wait.js";

export function answer(at: At, response: Response): void {
  const { machine, pass, step } = at;
  const { pending: action, deadline } = pass;
  if (!action) throw new Error(`step '${step.storeAs}' is waiting for no answer`);
  const late = deadline !== null && machine.state.now > deadline;

  if (!late && action.kind === "AwaitEvent" && response.kind === "Event" && step.wait) {
    const missed = mismatch(step.wait, action, response.event, response.principal);
    if (missed) return dropEvent(at, action, missed);
  }
  if (late && action.kind !== "RequestApproval") return lapse(at);
  stopWaiting(at);
  deliver(at, action, response, deadline);
  drive(machine);
}

function deliver(at: At, action: Action, response: Response, deadline: number | null): void {
  const { approval } = at.step;
  const { fault } = at.pass;
  const error = response.kind === "Error" ? response : null;
  if (response.kind === "Again") return goBack(at, action, response.from);
  if (error?.isObjection) {
    at.pass.attempting = false;
    return object(at, { code: error.code, message: error.message, reason: error.reason });
  }
  switch (action.kind) {
    case "Suspend":
    case "AwaitMessage":
      if (response.kind === "Output") return succeed(at, response.value);
      break;
    case "FanOut":
    case "InvokeCapability":
      if (response.kind === "Output") return takeOutput(at, response.value, deadline);
      if (error?.code === "F503") return failRollback(at, error.message);
      if (error) return takeError(at, error, ["R401"]);
      break;
    case "AwaitEvent":
      if (response.kind === "Event") return takeEvent(at, action, response.event, response.principal);
      if (response.kind === "LivenessLost") {
        return failAttempt(at, { code: "R406", message: "the source went silent", reason: "liveness_lost" });
      }
      if (error) return takeError(at, error, ["R401", "R406"]);
      break;
    case "RequestApproval":
      if (approval && response.kind === "Decision") return decide(at, approval, action, response, deadline);
      break;
    case "RecheckSource":
      if (approval && response.kind === "Current") return compareSource(at, approval, response.value, response.output);
      if (error) return failRecheck(at, error);
      break;
    case "CreateCheckpoint":
      if (response.kind === "Checkpoint") {
        addCheckpoint(at, response.checkpointId);
        return action.failureMode === null ? secureCheckpoint(at) : followRecovery(at, action.failureMode);
      }
      if (error) {
        const failure = {
          code: "F501",
          message: `no checkpoint could be taken: ${error.message}`,
          reason: error.reason,
        };
        return action.failureMode === null ? fail(at, failure) : failFrame(at, failure);
      }
      break;
    case "Rollback":
      if (error) return failRollback(at, error.message, error.reason);
      if (response.kind !== "RolledBack") break;
      note(at, "rolled_back", { checkpoint_id: action.checkpointId, not_covered: response.notCovered });
      if (action.failureMode !== null) return followRecovery(at, action.failureMode);
      if (fault) return fail(at, fault);
      break;
    case "Unwind":
      if (action.restarting && error?.code !== "F503") return restart(at, response);
      if (error) return failRollback(at, error.message);
      if (action.trail !== undefined) return succeed(at, {});
      if (fault && response.kind === "Unwound") return retryOrFail(at, fault, action.retrying && response.clear);
      break;
    case "Sleep":
      break;
  }
  throw new Error(`${response.kind} does not answer ${action.kind}`);
}

function goBack(at: At, { kind }: Action, from: "inputs" | "approval" | "checkpoint"): void {
  // The attempt was never made.
  if (kind === "InvokeCapability") at.pass.attempt--;
  at.pass.attempting = false;
  ({ inputs: bindInputs, approval: authorise, checkpoint: secureCheckpoint })[from](at);
}

function restart(at: At, response: Response): void {
  if (response.kind === "Output") reuse(at, response.value);
  else authorise(at);
}

function stopWaiting({ machine, frame, pass }: At): void {
  const { pending } = pass;
  if (
    pending?.kind === "AwaitEvent" ||
    pending?.kind === "AwaitMessage" ||
    (pending?.kind === "Sleep" && pending.reason === "delay")
  ) {
    invalidateCheckpoints(machine, frame.id);
  }
  pass.pending = pass.deadline = null;
}

/** The step's time is up: its sleep is over, or whatever it was waiting for comes too late. */
export function lapse(at: At): void {
  const action = at.pass.pending;
  stopWaiting(at);
  if (!action) failNested(at, { code: "R401", message: "its nested run did not finish in time", reason: "timeout" });
  else if (action.kind === "RequestApproval") expire(at);
  else if (action.kind === "AwaitEvent") timeOutWait(at, action);
  else if (action.kind === "AwaitMessage") succeed(at, {});
  else if (action.kind !== "Sleep") timeOut(at);
  else if (action.reason === "backoff") attempt(at);
  else {
    note(at, "delay_finished");
    bindInputs(at);
  }
  drive(at.machine);
}

/** The first instant at which the pass lapses. A deadline is still met in its own millisecond. */
export function dueAt({ pending, deadline }: Pass): number {
  if (pending?.kind === "Sleep") return pending.until;
  return deadline === null || deadline >= END_OF_TIME ? Infinity : deadline + 1;
}

export function wakeAt(machine: Machine): number {
  let earliest = Infinity;
  for (const { passes } of machine.state.frames) for (const pass of passes) earliest = Math.min(earliest, dueAt(pass));
  return earliest;
}

/** Lapses all that is due, and says whether anything was. */
export function tick(machine: Machine): boolean {
  const due = machine.active().filter(({ pass }) => dueAt(pass) <= machine.state.now);
  // One lapse can take other steps with it.
  for (const at of due) if (at.frame.passes.includes(at.pass)) lapse(at);
  return due.length > 0;
}
