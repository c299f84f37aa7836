// How far a frame's recovery loops have got, so that a retry of the run can go on from that pass.
import type { JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import { note, type At } from "./machine.js";
import { recoveryContexts } from "./state.js";

/** Steps go by `store_as`, since a retry may be on another catalog version. */
export interface LoopState {
  frame: number;
  /** In step order: the `_recovery` that the latest passes saw, from a step that a loop went back to until the next. */
  contexts: [from: string, context: JsonObject][];
  counts: [step: string, failureMode: number, loops: number][];
  /** By step: its passes up to this id are those of earlier rounds. */
  superseded: [step: string, passId: number][];
}

// By the frame's route: this run's own, and what it has yet to reach of those of the run before.
export const loopStates = new Table<LoopState>("loop");
export const resumableLoops = new Table<LoopState>("resumable-loop");

/** What the effects of a loop's earlier rounds go by, when a retry takes them over. No step has such a route. */
export function loopRouteOf(frameRoute: string): string {
  return `${frameRoute}/`;
}

/** @param repeats Whether the loop asks for the step again. */
export function rememberLoop(
  { machine, frame }: At,
  target: number,
  context: JsonObject,
  repeats: (step: number) => boolean,
): void {
  const plan = machine.planOf(frame);
  const before = loopStates.find(machine.cells, frame.route);
  const superseded = new Map(before?.superseded);
  for (const { index, storeAs } of plan.workflow.steps)
    if (repeats(index)) superseded.set(storeAs, machine.state.counts.regions);
  const earlier = before?.contexts.filter(([from]) => (plan.producerOf(from)?.index ?? target) < target) ?? [];
  const counts = Object.entries(frame.loops).map(([counter, loops]): LoopState["counts"][number] => {
    const [step = 0, failureMode = 0] = counter.split(".").map(Number);
    return [plan.step(step).storeAs, failureMode, loops];
  });
  loopStates.set(machine.cells, frame.route, {
    frame: frame.id,
    contexts: [...earlier, [plan.step(target).storeAs, context]],
    counts,
    superseded: [...superseded],
  });
}

/** A retry gives a loop that has used up its rounds a new set, or it could only fail the same way. */
export function forgetLoopCount({ machine: { cells }, frame, step }: At, failureMode: number): void {
  const counts = loopStates.find(cells, frame.route)?.counts;
  const others = counts?.filter(([storeAs, mode]) => storeAs !== step.storeAs || mode !== failureMode);
  if (others) loopStates.update(cells, frame.route, { counts: others });
}

/** At a step that the run before had looped back to, puts the frame in the round that that run was in. */
export function resumeLoop(at: At): void {
  const { machine, frame, step } = at;
  const { cells } = machine;
  const state = resumableLoops.find(cells, frame.route);
  const reached = state?.contexts.find(([from]) => from === step.storeAs);
  if (!state || !reached) return;
  const left = state.contexts.filter((other) => other !== reached);
  if (left.length === 0) resumableLoops.delete(cells, frame.route);
  else resumableLoops.update(cells, frame.route, { contexts: left, counts: [] });

  const own = loopStates.find(cells, frame.route) ?? { ...state, frame: frame.id, contexts: [], superseded: [] };
  loopStates.set(cells, frame.route, { ...own, contexts: [...own.contexts, reached] });
  recoveryContexts.set(cells, frame.id, reached[1]);
  for (const [storeAs, failureMode, loops] of state.counts) {
    const looping = machine.planOf(frame).producerOf(storeAs);
    if (looping) frame.loops[`${looping.index}.${failureMode}`] = loops;
  }
  machine.reused.push({ route: loopRouteOf(frame.route), trail: frame.trail, frame: frame.id });
  note(at, "loop_resumed");
}
