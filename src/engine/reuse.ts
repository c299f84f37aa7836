// A run that retries another takes over some of its outputs.
import type { Json, JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import { note, type At } from "./machine.js";
import { routeOf } from "./routes.js";

/** By route: outputs that this run may use, once each, instead of running the step. */
export const reusable = new Table<Json>("reusable");
/** By the route of its `invoke`: the stores of a nested run, if they are not in its result. */
export const salvaged = new Table<JsonObject>("salvaged");

export function reusableOutput(at: At): Json | undefined {
  // A function's next step should not wait for a look-up that can find nothing.
  const mayHave = at.pass.call ? at.frame.history?.earlier?.left : at.machine.state.reusing;
  return mayHave ? reusable.find(at.machine.cells, routeOf(at)) : undefined;
}

export function markReused(at: At): void {
  const { machine, frame, pass } = at;
  reusable.delete(machine.cells, routeOf(at));
  machine.reused.push({ route: routeOf(at), trail: pass.trail, frame: frame.id, call: pass.call && pass.step });
  note(at, "step_reused");
}
