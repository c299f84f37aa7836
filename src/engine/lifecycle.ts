// Starting a run, moving its clock, and stopping it from outside.
import type { Attendance } from "../language/model.js";
import type { JsonObject } from "../util/json.js";
import type { Fault } from "./faults.js";
import { drive, endRun, openFrame } from "./frames.js";
import { withDefaults } from "./inputs.js";
import { END_OF_TIME, locate, type Machine } from "./machine.js";
import { cancelOpenRecords } from "./records.js";
import { ROOT_FRAME, type State } from "./state.js";

export interface Start {
  runId: string;
  workflow: string;
  attendance: Attendance;
  /** How many members of a parallel group run at once. Null is all of them. */
  maxParallel: number | null;
  now: number;
}

export function initialState(start: Start): State {
  const counts = { actions: 0, regions: 0, records: 0, checkpoints: 0 };
  return { attend: [], ...start, counts, frames: [], checkpoints: [], deferred: [], ending: null };
}

/** The inputs must have passed `problemWithCall`. */
export function start(machine: Machine, inputs: JsonObject): void {
  const { workflow } = machine.program.get(machine.state.workflow);
  machine.note("run_started", ROOT_FRAME, null, { workflow: workflow.name });
  openFrame(machine, workflow.name, withDefaults(workflow, inputs));
  drive(machine);
}

/** The clock is the largest time that the run was ever given. */
export function setClock(state: State, now: number): void {
  state.now = Math.min(Math.max(state.now, now), END_OF_TIME);
}

/** Ends all frames at once. No retry, failure mode or handler runs. */
export function abort(machine: Machine, fault: Fault): void {
  const { workflow } = machine.state;
  const current = machine.active().at(-1);
  cancelOpenRecords(machine, fault);
  const failure = current ? locate(current, fault) : { ...fault, workflow, step: null, storeAs: null };
  endRun(machine, { outcome: "failed", failure });
}
