// What a run takes over from the one that it retries. With an output come the effects behind it, so that the new
// run undoes them if it fails too.
import { Table, type Cells } from "../../engine/cells.js";
import { edits, type Edit } from "../../engine/edits.js";
import { earlierHistories, earlierOutcomes, type EarlierHistory, type EarlierOutcome } from "../../engine/history.js";
import { loopRouteOf, resumableLoops, type LoopState } from "../../engine/loop-state.js";
import { keyOfReceived, received, reusableEvents, type Received } from "../../engine/received.js";
import { earlierRequests, reusable } from "../../engine/reuse.js";
import { isWithin } from "../../engine/routes.js";
import { ROOT_FRAME } from "../../engine/state.js";
import { groupBy } from "../../util/arrays.js";
import type { Json, JsonObject } from "../../util/json.js";
import type { RunContext } from "../context.js";
import { alert } from "../inbox.js";
import {
  effectInputs,
  effectOutputs,
  effects,
  markOrphans,
  nameOf,
  standingIn,
  type Effect,
  type List,
} from "../rollback/effects.js";
import { isOver, type Mail } from "../run.js";
import { inheritTallies, type Tallies } from "../tallies.js";

export interface CarriedEffect {
  effect: Effect;
  input: JsonObject;
  output: Json;
}

export interface ResumableList {
  /** Newest first. */
  lists: List[];
  /** No item has acted, and what they saw has changed, so those that completed run again too. */
  stale: boolean;
  /** The items that have acted, each with `termsOfItem`. The new list has to have the same in those places. */
  acted: [index: number, terms: string][];
}

export interface CarriedOver {
  from: string;
  /** Who asked for the runs before. A step that forbids self-approval bars them too. */
  requesters: string[];
  outputs: [route: string, output: Json][];
  /** What each of those that YAML made was asked to do. */
  requests: [route: string, request: string][];
  histories: [route: string, history: EarlierHistory][];
  outcomes: [route: string, outcome: EarlierOutcome][];
  edits: [route: string, edit: Edit][];
  /** Oldest first. */
  events: Received[];
  lists: [route: string, list: ResumableList][];
  /** Those of a loop's earlier rounds, which nothing runs again. People are told of them when the run completes. */
  failedItems: number;
  loops: [route: string, state: LoopState][];
  effects: CarriedEffect[];
  tallies?: Tallies | undefined;
  mail?: Mail | undefined;
}

/** Reserved when a run's retry is enqueued, so that there is only one. */
export function retryKeyOf(runId: string): string {
  return `retry:${runId}`;
}

export const carriedEffects = new Table<CarriedEffect>("bequest");
/** By route: the lists of the run before that have items left to run, until this run reaches them. */
export const resumableLists = new Table<ResumableList>("resumable-list");

/** Returns the routes of the effects, which the run adopts as it reaches them. */
export function carryOver(cells: Cells, carriedOver: CarriedOver): string[] {
  for (const [route, output] of carriedOver.outputs) reusable.set(cells, route, output);
  for (const [route, request] of carriedOver.requests) earlierRequests.set(cells, route, request);
  for (const [route, history] of carriedOver.histories) earlierHistories.set(cells, route, history);
  for (const [route, outcome] of carriedOver.outcomes) earlierOutcomes.set(cells, route, outcome);
  for (const [route, edit] of carriedOver.edits) edits.set(cells, route, edit);
  const events = carriedOver.events.map((event, at, { length }) => ({ ...event, passId: at - length }));
  for (const event of events) if (event.superseded !== undefined) received.set(cells, keyOfReceived(event), event);
  const waiting = events.filter(({ superseded }) => superseded === undefined);
  for (const [route, ofStep] of groupBy(waiting, ({ route }) => route)) reusableEvents.set(cells, route, ofStep);
  for (const [route, list] of carriedOver.lists) resumableLists.set(cells, route, list);
  for (const [route, state] of carriedOver.loops) resumableLoops.set(cells, route, state);
  inheritTallies(cells, carriedOver.tallies);
  carriedOver.effects.forEach((effect, index) => carriedEffects.set(cells, index, effect));
  return carriedOver.effects.map(({ effect: { route, superseded } }) =>
    superseded === undefined ? route : loopRouteOf(superseded),
  );
}

export function adoptEffects(ctx: RunContext): void {
  const { run, cells, machine } = ctx;
  const reached = machine.reused.splice(0);
  if (!run.retryOf || (reached.length === 0 && !isOver(run))) return;
  const { unadopted } = run.retryOf;
  const hasActedAnew = run.counts.effects > unadopted.filter((route) => route === null).length;
  for (const [index, route] of unadopted.entries()) {
    if (route === null) continue;
    const step = reached.find((step) => isWithin(route, step.route));
    // What the run never got as far as is still its to answer for.
    const region = step ?? (isOver(run) && { trail: "/", frame: ROOT_FRAME, call: undefined });
    if (!region) continue;
    unadopted[index] = null;
    const { effect, input, output } = carriedEffects.get(cells, index);
    const number = run.counts.effects++;
    const anew = {
      number,
      trail: region.trail,
      frame: region.frame,
      flowCall: region.call,
      attempt: undefined,
      call: null,
      rollback: null,
      told: false,
      inherited: true,
    };
    effects.set(cells, number, { ...effect, ...anew, ...step?.movedTo });
    effectInputs.set(cells, number, input);
    effectOutputs.set(cells, number, output);
    carriedEffects.delete(cells, index);
    // The run has gone another way this time.
    if (!step) markOrphans(ctx, [effects.get(cells, number)]);
    if (step?.call !== undefined && hasActedAnew) tellIfOutOfOrder(ctx, effects.get(cells, number));
    run.untold = true;
  }
}

/** The function takes the effect to come after all that it has done so far, as an unlock does after a write. */
function tellIfOutOfOrder(ctx: RunContext, standing: Effect): void {
  const { run, machine } = ctx;
  const trail = machine.frame(standing.frame)?.trail ?? "/";
  const since = standingIn(ctx, trail).filter(({ inherited, outcome }) => !inherited && outcome === "succeeded");
  if (since.length === 0) return;
  const names = [...new Set(since.map(nameOf))].slice(0, 20).join(", ");
  const message = `Run ${run.id} of '${run.engine.workflow}' acted out of order: ${nameOf(standing)} stands from the run that it retries, and was not repeated after ${names}. Check whether it has to be done again.`;
  const cause = ["order", run.engine.workflow, nameOf(standing)];
  alert(ctx, { severity: "error", source: "run", message, needs_person: true }, cause);
}
