// A run that retries another takes over some of its outputs.
import type { Step } from "../language/model.js";
import { targetOf } from "../language/target.js";
import type { Json, JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import { note, type At } from "./machine.js";
import { routeOf } from "./routes.js";

/** By route: outputs that this run may use, once each, instead of running the step. */
export const reusable = new Table<Json>("reusable");
/** By route: `requestOf` the YAML step that made one. A function's call has that in its key. */
export const earlierRequests = new Table<string>("earlier-request");
/** By the route of its `invoke`: the stores of a nested run, if they are not in its result. */
export const salvaged = new Table<JsonObject>("salvaged");

export function requestOf(step: Step): string {
  return `${step.capability} ${targetOf(step)}`;
}

export function reusableOutput(at: At): Json | undefined {
  const { machine, frame, pass, step } = at;
  // A function's next step should not wait for a look-up that can find nothing.
  if (!(pass.call ? frame.history?.earlier?.left : machine.state.reusing)) return undefined;
  const route = routeOf(at);
  machine.cells.require([reusable.key(route), earlierRequests.key(route)]);
  // A deploy may have given the name to another step.
  const request = earlierRequests.find(machine.cells, route) ?? requestOf(step);
  return request === requestOf(step) ? reusable.find(machine.cells, route) : undefined;
}

/** @param route That which the step had in the run before. */
export function markReused(at: At, route = routeOf(at)): void {
  const { machine, frame, pass, step } = at;
  const movedTo = route === routeOf(at) ? undefined : { route: routeOf(at), path: frame.path, step: step.storeAs };
  reusable.delete(machine.cells, route);
  machine.reused.push({ route, trail: pass.trail, frame: frame.id, call: pass.call && pass.step, movedTo });
  note(at, "step_reused");
}
