// What a retry has to know of a step's latest pass, beside its output and its effects. A step that succeeds without
// invoking a workflow writes nothing here.
import { Table } from "./cells.js";
import type { At } from "./machine.js";
import { passIdOf } from "./state.js";

export interface NestedRun {
  frame: number;
  workflow: string;
}

// By `passKey`.
export const nestedRuns = new Table<NestedRun>("nested");
/** The id of the pass. A function's failures are among its outcomes instead. */
export const failedPasses = new Table<number>("failed");

/** @param step Its `store_as`, or the number of a function's call. */
export function passKey(frame: number, step: string | number): string {
  return `${frame}.${step}`;
}

function keyOf({ frame, step, pass }: At): string {
  return passKey(frame.id, pass.call ? pass.step : step.storeAs);
}

export function rememberNested(at: At, nested: NestedRun): void {
  nestedRuns.set(at.machine.cells, keyOf(at), nested);
}

export function rememberFailure(at: At): void {
  if (at.pass.call) return;
  at.frame.hasFailedPass = true;
  failedPasses.set(at.machine.cells, keyOf(at), passIdOf(at.pass));
}

/** For a step that starts a new pass. */
export function forgetLatestPass(at: At): void {
  const { machine, frame, step, pass } = at;
  if (frame.hasFailedPass) failedPasses.delete(machine.cells, keyOf(at));
  if (step.capability === "invoke" && !pass.call) nestedRuns.delete(machine.cells, keyOf(at));
}
