// What a run takes over from the one that it retries. With an output come the effects behind it, so that the new
// run undoes them if it fails too.
import { Table, type Cells } from "../../engine/cells.js";
import { reusable } from "../../engine/reuse.js";
import { ROOT_FRAME } from "../../engine/state.js";
import type { Json, JsonObject } from "../../util/json.js";
import type { RunContext } from "../context.js";
import { effectInputs, effectOutputs, effects, type Effect } from "../rollback/effects.js";
import { isOver } from "../run.js";

export interface CarriedEffect {
  effect: Effect;
  input: JsonObject;
  output: Json;
}

export interface CarriedOver {
  from: string;
  /** Who asked for the runs before. A step that forbids self-approval bars them too. */
  requesters: string[];
  outputs: [route: string, output: JsonObject][];
  effects: CarriedEffect[];
}

/** The id under which a run's retry is enqueued, so that there is only one. */
export function retryKeyOf(runId: string): string {
  return `retry:${runId}`;
}

const carriedEffects = new Table<CarriedEffect>("bequest");

/** Returns the routes of the effects, which the run adopts as it reaches them. */
export function carryOver(cells: Cells, carriedOver: CarriedOver): string[] {
  for (const [route, output] of carriedOver.outputs) reusable.set(cells, route, output);
  carriedOver.effects.forEach((effect, index) => carriedEffects.set(cells, index, effect));
  return carriedOver.effects.map(({ effect }) => effect.route);
}

export function adoptEffects(ctx: RunContext): void {
  const { run, cells, machine } = ctx;
  const reached = machine.reused.splice(0);
  if (!run.retryOf) return;
  const { unadopted } = run.retryOf;
  for (const [index, route] of unadopted.entries()) {
    // What the run never got as far as is still its to answer for.
    const region = reached.find((step) => step.route === route) ?? (isOver(run) && { trail: "/", frame: ROOT_FRAME });
    if (route === null || !region) continue;
    unadopted[index] = null;
    const { effect, input, output } = carriedEffects.get(cells, index);
    const number = run.counts.effects++;
    const anew = {
      number,
      trail: region.trail,
      frame: region.frame,
      call: null,
      rollback: null,
      told: false,
      inherited: true,
    };
    effects.set(cells, number, { ...effect, ...anew });
    effectInputs.set(cells, number, input);
    effectOutputs.set(cells, number, output);
    carriedEffects.delete(cells, index);
    run.untold = true;
  }
}
