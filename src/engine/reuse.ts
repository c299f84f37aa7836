// A run that retries another takes over some of its outputs. Across runs, a step goes by its route: the `store_as`
// of each `invoke` above it and its own, such as `refund/payout`.
import type { JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import { note, type At } from "./machine.js";

/** By route: outputs that this run may use, once each, instead of running the step. */
export const reusable = new Table<JsonObject>("reusable");
/** By the route of its `invoke`: the stores of a nested run that did not complete. */
export const salvaged = new Table<JsonObject>("salvaged");

export function routeOf({ frame, step }: Pick<At, "frame" | "step">): string {
  return frame.route === "" ? step.storeAs : `${frame.route}/${step.storeAs}`;
}

export function reusableOutput(at: At): JsonObject | undefined {
  return at.machine.state.reusing ? reusable.find(at.machine.cells, routeOf(at)) : undefined;
}

export function markReused(at: At): void {
  const { machine, frame, pass } = at;
  reusable.delete(machine.cells, routeOf(at));
  machine.reused.push({ route: routeOf(at), trail: pass.trail, frame: frame.id });
  note(at, "step_reused");
}
