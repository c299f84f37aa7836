// A frame whose steps come from a function instead of a list. The host runs the function, and adds its calls here.
import type { Json, JsonObject } from "../util/json.js";
import type { Cells } from "./cells.js";
import { editOf } from "./edits.js";
import { hasFailedUndo, type Failure } from "./faults.js";
import { abandon, closeFrame } from "./frames.js";
import {
  earlierOutcomes,
  flowCalls,
  flowOutcomes,
  heldResults,
  isWait,
  returned,
  type EarlierHistory,
  type EarlierOutcome,
  type FlowCall,
  type History,
} from "./history.js";
import { isParked } from "./holds.js";
import { locate, type At, type Machine } from "./machine.js";
import { failFrame } from "./recovery.js";
import { markReused, reusable } from "./reuse.js";
import { routeOf, routeOfCall } from "./routes.js";
import { askPerson, matchStanding } from "./standing.js";
import { passIdOf, stepInputs, stepKey, type CodeFrame } from "./state.js";
import { enter, fail, goOnFrom, leave } from "./step.js";

/** Further calls wait their turn, so that the head stays small. Sleeps and waits do not count. */
const MOST_AT_ONCE = 100;

export interface NewCall {
  call: FlowCall;
  inputs: JsonObject;
}

export function addCalls(machine: Machine, frame: CodeFrame, made: NewCall[]): void {
  const { cells } = machine;
  const { history } = frame;
  const { earlier } = history;
  if (earlier)
    matchStanding(
      frame,
      earlier,
      made.map(({ call }) => call),
    );
  if (earlier?.left) cells.require(made.map(({ call }) => earlierOutcomes.key(routeOfCall(frame, call))));

  for (const { call, inputs } of made) {
    const index = history.calls++;
    const position = earlier?.left ? earlierPosition(cells, earlier, routeOfCall(frame, call), call) : undefined;
    flowCalls.set(cells, stepKey(frame.id, index), call);
    stepInputs.set(cells, stepKey(frame.id, index), inputs);
    if (call.stops) stopCalls(machine, frame, call.stops);

    if (position !== undefined) earlier?.ready.push({ call: index, position });
    else if (isWait(call) || call.kind === "undo") enter(machine, frame, index);
    else frame.work.push(index);
  }
  earlier?.ready.sort((a, b) => a.position - b.position);
}

/** A call that has left the transaction in which it was undone is made anew, since nothing would throw. */
function earlierPosition(cells: Cells, earlier: EarlierHistory, route: string, call: FlowCall): number | undefined {
  const { position, undoneIn } = earlierOutcomes.find(cells, route) ?? {};
  if (undoneIn === undefined || call.within?.startsWith(undoneIn)) return position;
  for (const table of [earlierOutcomes, reusable]) table.delete(cells, route);
  earlier.left--;
  if (call.takesOver) askPerson(call, "A part of this stands from the run that this retries, so it might act twice.");
  return undefined;
}

export function stopCalls(machine: Machine, frame: CodeFrame, stops: number[]): void {
  const { earlier } = frame.history;
  frame.work = frame.work.filter((index) => !stops.includes(index));
  if (earlier) earlier.ready = earlier.ready.filter(({ call }) => !stops.includes(call));
  for (const pass of frame.passes) if (stops.includes(pass.step)) abandon(machine.at(frame, pass));
}

/** False if none can start. A retry first gets its earlier outcomes, one at a time and in the order that they had. */
export function startNextCall(machine: Machine, frame: CodeFrame): boolean {
  const { earlier, seen, outcomes } = frame.history;
  if (earlier?.left && seen < outcomes) return false;
  const hasRoom = (): boolean => frame.passes.filter(({ call }) => call && !isWait(call)).length < MOST_AT_ONCE;
  const next = earlier?.ready.shift()?.call ?? (hasRoom() ? frame.work.shift() : undefined);
  if (next !== undefined) enter(machine, frame, next);
  return next !== undefined;
}

/** True if the call has failed again, as it did in the run before. */
export function failsAsBefore(at: At): boolean {
  const { failure } = earlierOutcomeOf(at) ?? {};
  if (!failure) return false;
  markReused(at);
  fail(at, failure);
  return true;
}

function earlierOutcomeOf(at: At): EarlierOutcome | undefined {
  return at.frame.history?.earlier?.left ? earlierOutcomes.find(at.machine.cells, routeOf(at)) : undefined;
}

/** Records the outcome, for the function to be told. It is never told of a failed undo, so no `catch` goes on past one. */
export function endCall(at: At, history: History): void {
  const { machine, frame, pass } = at;
  const { cells, state } = machine;
  const { fault } = pass;
  if (fault && hasFailedUndo(fault)) return failFrame(at, fault);
  const before = earlierOutcomeOf(at);
  if (before && history.earlier) {
    earlierOutcomes.delete(cells, routeOf(at));
    history.earlier.left--;
  }
  if (fault && history.earlier) history.earlier.failures = (history.earlier.failures ?? 0) + 1;
  const outcome = {
    call: pass.step,
    pass: passIdOf(pass),
    at: before?.at ?? state.now,
    failure: fault && locate(at, fault),
    edited: editOf(at)?.set,
    editedBelow: pass.editedBelow ?? before?.editedBelow,
    undoneIn: before?.undoneIn,
  };
  flowOutcomes.set(cells, stepKey(frame.id, history.outcomes++), outcome);
  state.checkpoints = state.checkpoints.filter(({ lane }) => !lane.startsWith(pass.trail));
  if (fault) goOnFrom(at);
  else leave(at);
}

/** Ends a function that has returned, once all that is left of its races would wait for ever. */
export function endIfReturned(machine: Machine, frame: CodeFrame): boolean {
  const { hasReturned, seen, outcomes } = frame.history;
  if (!hasReturned || seen < outcomes || frame.work.length > 0) return false;
  const left = frame.passes.filter(({ call }) => call && !isWait(call));
  if (!left.every((pass) => isParked(machine.at(frame, pass)))) return false;
  machine.orphaned.push(...left.map(({ trail }) => trail));
  endFunction(machine, frame, { result: heldResults.get(machine.cells, frame.id) });
  return true;
}

export function endFunction(machine: Machine, frame: CodeFrame, ending: { result: Json } | { failure: Failure }): void {
  if ("failure" in ending) return closeFrame(machine, frame, { outcome: "failed", ...ending });
  returned.set(machine.cells, frame.id, ending.result);
  closeFrame(machine, frame, { outcome: "completed", cause: null, ended: null });
}
