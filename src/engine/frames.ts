// Which step starts next, and what happens when a workflow has none left.
import type { JsonObject } from "../util/json.js";
import { joinLanes } from "./checkpoints.js";
import { endIfReturned, startNextCall } from "./code.js";
import { deferralsOf, restoreDeferral, supersede } from "./deferral.js";
import type { Fault } from "./faults.js";
import { earlierHistories, origins, returned, type History } from "./history.js";
import { returnToCaller } from "./invoke.js";
import { loopStates } from "./loop-state.js";
import { isConcurrent, note, type At, type Machine } from "./machine.js";
import { mayAct } from "./program.js";
import { amendRecord } from "./records.js";
import { forgetPasses } from "./restart.js";
import { salvaged } from "./reuse.js";
import { routeOf } from "./routes.js";
import { outputsOf } from "./scope.js";
import {
  frameInputs,
  isCode,
  questions,
  recoveryContexts,
  ROOT_FRAME,
  stepKey,
  stores,
  type EndGate,
  type Ending,
  type Frame,
  type Pass,
  type Trail,
} from "./state.js";
import { enter } from "./step.js";

export function openFrame(machine: Machine, workflow: string, inputs: JsonObject, caller?: At): Frame {
  const { state } = machine;
  const id = caller ? machine.openRegion() : ROOT_FRAME;
  const frame: Frame = {
    id,
    parent: caller?.frame.id ?? null,
    path: [...(caller?.frame.path ?? state.above ?? []), workflow],
    workflow,
    route: caller ? routeOf(caller) : "",
    trail: caller ? `${caller.pass.trail}${id}/` : "/",
    lane: caller?.pass.lane ?? "/",
    startedAt: state.now,
    work: [],
    cursor: 0,
    passes: [],
    loops: {},
    delegated: {},
    ranAhead: [],
    handling: caller ? caller.frame.handling || caller.step.handler : false,
    admitted: machine.program.get(workflow).workflow.limits.length === 0 && (caller !== undefined || !state.above),
    parked: false,
    resumed: false,
  };
  frameInputs.set(machine.cells, id, inputs);
  if (machine.planOf(frame).workflow.code) frame.history = newHistory(machine, frame);
  if (caller && machine.planOf(frame).hasLoop) loopStates.delete(machine.cells, frame.route);
  state.frames.push(frame);
  return frame;
}

function newHistory({ cells, state }: Machine, { id, route }: Frame): History {
  const earlier = state.reusing ? earlierHistories.find(cells, route) : undefined;
  if (earlier) earlierHistories.delete(cells, route);
  const { seed = `${state.runId}:${id}`, startedAt = state.now, defaults } = earlier ?? {};
  origins.set(cells, id, { seed, startedAt, defaults, checksRaces: true });
  return { calls: 0, outcomes: 0, seen: -1, ...(earlier && { earlier: { ...earlier, replaced: [], ready: [] } }) };
}

export function admit(machine: Machine, frame: Frame): void {
  frame.admitted = true;
  drive(machine);
}

export function refuseFrame(machine: Machine, frame: Frame, fault: Fault): void {
  closeFrame(machine, frame, {
    outcome: "failed",
    failure: { ...fault, workflow: frame.workflow, step: null, storeAs: null },
  });
  drive(machine);
}

/** Runs every frame as far as it can go without the host. */
export function drive(machine: Machine): void {
  while (machine.state.frames.some((frame) => frame.admitted && !frame.parked && advance(machine, frame)));
}

function advance(machine: Machine, frame: Frame): boolean {
  if (isCode(frame)) return startNextCall(machine, frame) || endIfReturned(machine, frame);
  if (frame.passes.length === 0) {
    joinLanes(machine, frame);
    if (frame.work.length === 0) takeNextSteps(machine, frame);
    if (frame.work.length === 0) {
      closeFrame(machine, frame, endingOf(machine, frame));
      return true;
    }
  }
  const next = startable(machine, frame);
  if (next === undefined) return false;
  frame.work = frame.work.filter((index) => index !== next);
  enter(machine, frame, next);
  return true;
}

/** Moves the next step of normal flow to the work list, with the siblings that follow it. */
function takeNextSteps(machine: Machine, frame: Frame): void {
  const { steps } = machine.planOf(frame).workflow;
  if (deferralsOf(machine, frame).length === 0) forgetPasses(frame, (index) => index < frame.cursor);
  let group: string | null | undefined;
  for (let step = steps[frame.cursor]; step; step = steps[++frame.cursor]) {
    if (step.handler) continue;
    if (group === null || (group !== undefined && step.parallelGroup !== group)) return;
    group = step.parallelGroup;
    frame.work.push(step.index);
  }
}

function startable(machine: Machine, frame: Frame): number | undefined {
  const plan = machine.planOf(frame);
  const running = frame.passes.map(({ step }) => plan.step(step));
  const group = running[0]?.parallelGroup;
  if (group === undefined) return frame.work[0];
  if (group === null || running.length >= (machine.state.maxParallel ?? Infinity)) return undefined;

  // A member that reads a sibling's store waits for that sibling.
  const unfinished = new Set(running.map(({ storeAs }) => storeAs));
  for (const index of frame.work) {
    const step = plan.step(index);
    if (step.parallelGroup !== group) break;
    if (!step.reads.some((root) => unfinished.has(root))) return index;
    unfinished.add(step.storeAs);
  }
  return undefined;
}

function endingOf(machine: Machine, frame: Frame): Ending {
  const { escalation } = frame;
  const ended = frame.ended ?? null;
  const deferred = deferralsOf(machine, frame);
  if (escalation && !deferred.some(({ step }) => step === escalation.handler)) {
    return { outcome: "escalated", cause: escalation.cause, ended };
  }
  return { outcome: deferred.length > 0 ? "deferred" : "completed", cause: escalation?.cause ?? null, ended };
}

/** Leaves the frame nothing to do but what the caller of this puts on its work list. */
export function stopFlow(machine: Machine, frame: Frame): void {
  for (const pass of frame.passes) abandon(machine.at(frame, pass));
  frame.work = [];
  frame.cursor = machine.planOf(frame).workflow.steps.length;
}

export function endByGate({ machine, frame, step }: At, gate: EndGate): void {
  machine.note("run_ended", frame.id, step.storeAs, { message: gate.message });
  frame.ended = gate;
  stopFlow(machine, frame);
  if (step.handler) return;
  const unreached = deferralsOf(machine, frame).filter(({ reentering }) => reentering);
  supersede(machine, unreached, "a gate ended the workflow");
  delete frame.escalation;
}

export function closeFrame(machine: Machine, frame: Frame, ending: Ending): void {
  stopFlow(machine, frame);
  frame.parked = true;
  const caller = machine.callerOf(frame);
  if (caller && ending.outcome !== "replan_required") returnToCaller(caller, frame, ending);
  else endRun(machine, ending);
}

export function endRun(machine: Machine, ending: Ending): void {
  const { state } = machine;
  state.ending = ending;
  state.counts.actions++;
  if (ending.outcome === "failed") {
    const { code, message } = ending.failure;
    if (code === "R408") machine.note("run_cancelled", ROOT_FRAME, null, { reason: message });
    else machine.note("run_failed", ROOT_FRAME, null, { code, message });
  } else {
    machine.note("run_finished", ROOT_FRAME, null, { outcome: ending.outcome, cause: ending.cause?.code ?? null });
  }
  if (ending.outcome !== "deferred") dropFrames(machine, "/", ending.outcome === "completed");
}

/** Forgets the frames inside a trail. What their steps were given and gave stays, unless an `invoke`'s result has it. */
export function dropFrames(machine: Machine, trail: Trail, completed = false): void {
  const { cells, state } = machine;
  for (const frame of state.frames.filter((frame) => frame.trail.startsWith(trail))) {
    // Dropping a frame drops those inside it.
    if (!state.frames.includes(frame)) continue;
    const { workflow } = machine.planOf(frame);
    if (workflow.rollbackOnFail && !completed) machine.abandoned.push(frame);
    // One that a function leaves open as it returns has lost a `Promise.race`, which undoes nothing.
    for (const own of frame.history?.transactions ?? []) {
      if (completed) machine.orphaned.push(frame.trail + own);
      else machine.abandoned.push({ trail: frame.trail + own, handling: frame.handling });
    }
    stopFlow(machine, frame);
    state.frames = state.frames.filter((other) => other !== frame);
    if (frame.id === ROOT_FRAME) continue;
    const isInResult = completed && !workflow.result;
    if (!isInResult)
      salvaged.set(cells, frame.route, Object.fromEntries(outputsOf(cells, machine.planOf(frame), frame.id)));
    frameInputs.delete(cells, frame.id);
    if (workflow.code) returned.delete(cells, frame.id);
    recoveryContexts.delete(cells, frame.id);
    for (const { index } of workflow.steps) {
      for (const table of isInResult ? [stores, questions] : [questions]) table.delete(cells, stepKey(frame.id, index));
    }
  }
}

/** Gives up a step half way. Its pending action is withdrawn, and whatever it was doing is discarded. */
export function abandon(at: At): void {
  const { machine, frame, pass, step } = at;
  if (!frame.passes.includes(pass)) return;
  removePass(frame, pass);
  dropFrames(machine, pass.trail);
  if (pass.attempting && mayAct(step)) {
    machine.abandoned.push({ trail: pass.trail, handling: frame.handling });
  }
  amendRecord(at, "approved", { status: "cancelled", reason: "the step was abandoned" });
  if (pass.queued && !machine.state.ending) restoreDeferral(at);
  note(at, "step_abandoned");
}

export function removePass(frame: Frame, pass: Pass): void {
  frame.passes = frame.passes.filter((other) => other !== pass);
  frame.work.unshift(...(pass.stopped ?? []));
}

/** A rollback that reaches before a parallel group first stops the other branches, at every depth inside `scope`. */
export function stopSiblings(from: At, scope: Trail): void {
  const { machine } = from;
  for (let at: At | undefined = from; at && at.pass.trail.length > scope.length; at = machine.callerOf(at.frame)) {
    const { frame, pass, step } = at;
    if (step.parallelGroup === null) continue;
    const running = frame.passes.filter((other) => other !== pass);
    for (const sibling of running) abandon(machine.at(frame, sibling));
    const unstarted = frame.work.filter(
      (index) => machine.planOf(frame).step(index).parallelGroup === step.parallelGroup,
    );
    frame.work = frame.work.filter((index) => !unstarted.includes(index));
    const stopped = [
      ...(pass.stopped ?? []),
      ...running.map(({ step }) => step),
      ...unstarted,
      ...takeBackLaterSiblings(at),
      ...(from.pass.pending?.kind === "Rollback" ? earlierMatesThatAct(at) : []),
    ];
    pass.stopped = [...new Set(stopped)].sort((a, b) => a - b);
  }
}

/** In list order the later siblings would come after the rollback. Those that finished before it have to run again. */
function takeBackLaterSiblings({ machine, frame, step }: At): number[] {
  const later = machine.planOf(frame).workflow.steps.slice(step.index + 1, frame.cursor);
  const siblings = later.filter(({ parallelGroup }) => parallelGroup === step.parallelGroup).map(({ index }) => index);
  const outputs = stores.findAll(
    machine.cells,
    siblings.map((index) => stepKey(frame.id, index)),
  );
  const finished = siblings.filter((_, position) => outputs[position] !== undefined);
  for (const index of finished) stores.delete(machine.cells, stepKey(frame.id, index));
  return finished;
}

/** Their effects are undone too. Whether those are done again must not depend on which member happened to finish first. */
function earlierMatesThatAct({ machine, frame, step }: At): number[] {
  const { steps } = machine.planOf(frame).workflow;
  const siblings = Object.keys(frame.trails ?? {}).map(Number);
  return isConcurrent(machine, step)
    ? siblings.filter((index) => index < step.index && steps[index]?.parallelGroup === step.parallelGroup)
    : [];
}
