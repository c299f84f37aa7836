// What a new run takes over from the one that it retries.
import { edits } from "../../engine/edits.js";
import { received, reusableEvents, type Received } from "../../engine/received.js";
import { routesAbove } from "../../engine/routes.js";
import { passIdOf } from "../../engine/state.js";
import { equal, type Json } from "../../util/json.js";
import type { RunContext } from "../context.js";
import { mailForRetry } from "../mailbox.js";
import { effectInputs, effectOutputs, effects, mayStand, type Effect } from "../rollback/effects.js";
import { talliesIn } from "../tallies.js";
import type { CarriedOver } from "./carried-over.js";
import { Loops } from "./loops.js";
import { stepsOn } from "./moved.js";
import { mightActTwice, notRetriable } from "./retriable.js";
import { Reuse, routesOf, type Findings } from "./reuse.js";

/** Needs the whole record, and throws if a step might act twice. It leaves each list's `acted` to the caller. */
export function planRetry(ctx: RunContext, findings: Findings): CarriedOver {
  const { run, cells } = ctx;
  const log = effects.range(cells, 0, run.counts.effects).filter(({ handling }) => !handling);
  const loops = new Loops(cells, log, findings.stale);
  const current = log.filter((effect) => loops.of(effect) === undefined);
  const { outputs, requests, lists, histories, outcomes } = new Reuse(ctx, current, loops, findings).plan();
  if (run.status === "completed" && lists.size === 0 && !run.item) {
    const fix = "the items that failed are of a loop's earlier rounds; start their workflow anew for each";
    throw notRetriable(run, run.failedItems ? fix : "it is completed");
  }
  const ofEarlierRounds = log.filter(
    (effect) => !effect.inherited && [...loops.resumed.keys()].some((route) => route === loops.of(effect)),
  );

  const standing = log.filter(mayStand).map((effect) => ({ ...effect, superseded: loops.of(effect) }));
  const isTakenOver = (route: string): boolean =>
    lists.has(route) || routesAbove(route).some((step) => outputs.has(step) || outcomes.has(step));
  const inTheWay = standing.find(({ route, superseded, outcome }) =>
    superseded === undefined ? !isTakenOver(route) : outcome !== "succeeded" || !loops.resumed.has(superseded),
  );
  const obstacle = inTheWay ?? fallbackIn(ctx, current, isTakenOver);
  if (obstacle) throw mightActTwice(run, obstacle);
  return {
    from: run.id,
    requesters: [
      ...(run.retryOf?.requesters ?? run.requesters ?? []),
      ...(run.requestedBy === null ? [] : [run.requestedBy]),
    ],
    outputs: [...outputs],
    requests: [...requests].filter(([route]) => outputs.has(route)),
    histories: [...histories],
    outcomes: [...outcomes],
    tallies: talliesIn(cells),
    mail: mailForRetry(ctx, isTakenOver),
    edits: edits.entries(cells),
    events: eventsConsumed(ctx, loops, outputs),
    failedItems: ofEarlierRounds.reduce(
      (sum, { items }) => sum + (items?.failed ?? 0),
      loops.resumed.size > 0 ? (run.retryOf?.failedItems ?? 0) : 0,
    ),
    lists: [...lists],
    loops: [...loops.resumed],
    effects: standing.map((effect) => ({
      effect,
      input: effectInputs.get(cells, effect.number),
      output: effectOutputs.find(cells, effect.number) ?? null,
    })),
  };
}

/** A step with a condition that acted after the workflow had undone another. Done again, that one may stand this time. */
function fallbackIn(ctx: RunContext, current: Effect[], isTakenOver: (route: string) => boolean): Effect | undefined {
  const redone = current.filter(({ outcome, route }) => outcome === "succeeded" && !isTakenOver(route));
  const undoneAt = redone.reduce((first, { rollback }) => Math.min(first, rollback?.afterPass ?? Infinity), Infinity);
  return current.find(
    (effect) =>
      mayStand(effect) &&
      passIdOf(effect) > undoneAt &&
      stepsOn(ctx.machine.program, effect).some((step) => step?.condition),
  );
}

/** Nobody sends an event a second time. Only the step that failed on one, or a loop's next round, waits for another. */
function eventsConsumed({ run, cells }: RunContext, loops: Loops, outputs: Map<string, Json>): Received[] {
  const failed = new Set(routesOf(run.error));
  const own = received
    .all(cells)
    .sort((a, b) => a.passId - b.passId)
    .flatMap((event): Received[] => {
      const { route, passId, output } = event;
      const loop = passId < 0 ? event.superseded : loops.superseding(route, passId);
      if (loop !== undefined) return [{ ...event, superseded: loops.resumed.has(loop) ? loop : undefined }];
      return failed.has(route) || equal(output, outputs.get(route) ?? null) ? [] : [event];
    });
  return [...own, ...reusableEvents.all(cells).flat()];
}
