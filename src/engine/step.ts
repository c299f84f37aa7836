// The stages of a step, in the standard's order. Each stage either calls the next or asks the host for something.
import { member, type JsonObject } from "../language/json.js";
import { resolveTemplate } from "../language/resolve.js";
import { absenceInInputs } from "./absent.js";
import { seekApproval } from "./approval.js";
import { attempt } from "./attempt.js";
import { addCheckpoint, spendCheckpoint } from "./checkpoints.js";
import { defer, reasonToDefer, takeDeferral } from "./deferral.js";
import { removePass } from "./frames.js";
import { passesGates } from "./gates.js";
import { continueNested, ITEMS, refusalOfInvoke } from "./invoke.js";
import { ask, isConcurrent, note, slotOf, type At, type Machine } from "./machine.js";
import { amendRecord, supersedeRecord } from "./records.js";
import { recover } from "./recovery.js";
import { mayAct } from "./program.js";
import { earlierOutput, earlierPasses, rememberOutput, rememberPass } from "./restart.js";
import { markReused, reusableOutput } from "./reuse.js";
import { holds, resolveObject, scopeOf } from "./scope.js";
import { questions, stepInputs, stores, type Fault, type Frame, type Pass } from "./state.js";

export function enter(machine: Machine, frame: Frame, index: number): void {
  const queued = takeDeferral(machine, frame, index);
  const pass = queued?.kept ?? openPass(machine, frame, index, queued?.record ?? null);
  frame.passes.push(pass);
  const at = machine.at(frame, pass);
  rememberPass(at);
  if (frame.resumed) stores.delete(machine.cells, slotOf(at));

  const reason = reasonToDefer(at);
  if (reason) return defer(at, reason);
  if (pass.child !== undefined) return continueNested(at);
  note(at, "step_started", { capability: at.step.capability });
  checkCondition(at);
}

function openPass(machine: Machine, frame: Frame, index: number, queuedRecord: number | null): Pass {
  const trail = `${frame.trail}${++machine.state.counts.regions}/`;
  const lane = isConcurrent(machine, machine.planOf(frame).step(index)) ? trail : frame.lane;
  const pass = { step: index, trail, lane, pending: null, deadline: null, attempt: 0 };
  return queuedRecord === null ? pass : { ...pass, record: queuedRecord, queued: true };
}

function checkCondition(at: At): void {
  const { condition, skipIfFalse, delayMs } = at.step;
  if (condition && !holds(at, condition, "condition")) {
    const message = `its condition is false: ${condition.text}`;
    return skipIfFalse ? skip(at, message) : fail(at, { code: "R403", message, reason: "gate" });
  }
  if (!passesGates(at, "before")) return;
  if (delayMs === null || reusableOutput(at)) return bindInputs(at);
  const until = at.machine.after(delayMs);
  note(at, "delay_started", { until });
  ask(at, { kind: "Sleep", until, reason: "delay" });
}

export function bindInputs(at: At): void {
  const { machine, step } = at;
  const inputs = resolveObject(at, step.bindings);
  if (typeof inputs === "string")
    return fail(at, { code: "R402", message: `its inputs are ${inputs}`, reason: "refused" });
  const items = step.forEach && { [ITEMS]: resolveTemplate(step.forEach.items, scopeOf(at)) };
  stepInputs.set(machine.cells, slotOf(at), items ? { ...inputs, ...items } : inputs);
  const earlier = reusableOutput(at);
  if (earlier) {
    markReused(at);
    reuse(at, earlier);
  } else if ((mayAct(step) || step.forEach) && earlierPasses(at).length > 0) {
    ask(at, { kind: "Unwind", retrying: false, restarting: true });
  } else {
    const received = step.wait && earlierOutput(at);
    if (received) reuse(at, received);
    else authorise(at);
  }
}

export function reuse(at: At, output: JsonObject): void {
  if (at.pass.record !== undefined) supersedeRecord(at.machine, at.pass.record, "its output was reused");
  succeed(at, output);
}

export function authorise(at: At): void {
  const { step } = at;
  const absence = absenceInInputs(at);
  if (absence) return fail(at, absence);
  if (!step.approval) return secureCheckpoint(at);
  // Nobody should be asked to approve a call that is bound to be refused.
  const refusal = step.capability === "invoke" && refusalOfInvoke(at);
  if (refusal) return fail(at, refusal);
  seekApproval(at, step.approval);
}

export function secureCheckpoint(at: At): void {
  if (!at.step.requiresCheckpoint || spendCheckpoint(at)) attempt(at);
  else ask(at, { kind: "CreateCheckpoint", failureMode: null });
}

export function succeed(at: At, output: JsonObject): void {
  const { machine, frame, pass, step } = at;
  if (step.capability === "checkpoint") {
    const id = member(output, "checkpoint_id");
    const { runId, counts } = machine.state;
    addCheckpoint(at, typeof id === "string" ? id : `${runId}:${frame.workflow}:${step.index}:${counts.checkpoints}`);
  }
  stores.set(machine.cells, slotOf(at), output);
  rememberOutput(at, output);
  amendRecord(at, "approved", { status: "executed" });
  pass.attempting = pass.queued = false;
  delete pass.fault;
  note(at, "step_completed");
  if (passesGates(at, "after")) recover(at);
}

export function fail(at: At, fault: Fault): void {
  at.pass.fault = fault;
  at.pass.attempting = false;
  amendRecord(at, "approved", { status: "failed", fault });
  note(at, "step_failed", { code: fault.code, message: fault.message });
  recover(at);
}

export function skip(at: At, reason: string): void {
  note(at, "step_skipped", { reason });
  // A recheck must not run the step with inputs that it had before a loop, or was refused approval for.
  stepInputs.delete(at.machine.cells, slotOf(at));
  leave(at);
}

/** Ends the pass. A queued action that was never put to anyone goes with it. */
export function leave(at: At): void {
  const { machine, frame, pass, step } = at;
  removePass(frame, pass);
  if (pass.queued && pass.record !== undefined) supersedeRecord(machine, pass.record, "the step did not run");
  if (step.approval) questions.delete(machine.cells, slotOf(at));
  if (!machine.planOf(frame).keepsInputsOf(step)) stepInputs.delete(machine.cells, slotOf(at));
}
