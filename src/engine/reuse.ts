// A run that retries another takes over some of its outputs. Across runs, a step goes by its route: the `store_as`
// of each `invoke` above it and its own, such as `refund/payout`. A function's call goes by its key.
import type { Json, JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import type { FlowCall } from "./history.js";
import { note, type At, type Gated } from "./machine.js";

/** By route: outputs that this run may use, once each, instead of running the step. */
export const reusable = new Table<Json>("reusable");
/** By the route of its `invoke`: the stores of a nested run, if they are not in its result. */
export const salvaged = new Table<JsonObject>("salvaged");

export function routeOf({ frame, step, pass }: Gated): string {
  return pass?.call ? routeOfCall(frame, pass.call) : routeIn(frame.route, step.storeAs);
}

export function routeOfCall({ route }: { route: string }, { takesOver, key }: FlowCall): string {
  return routeIn(route, takesOver ?? key);
}

export function routeIn(above: string, name: string): string {
  return above === "" ? name : `${above}/${name}`;
}

/** Whether the route is that of this step, or of one nested in it. */
export function isWithin(route: string, step: string): boolean {
  return route === step || route.startsWith(`${step}/`);
}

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

/** Those of each `invoke` above the step, and its own. */
export function routesAbove(route: string): string[] {
  return route.split("/").map((_, depth, names) => names.slice(0, depth + 1).join("/"));
}
