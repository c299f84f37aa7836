// Steps run out of order around a deferred one. So a rollback can undo a step that is not between the checkpoint and the
// step that rolls back, and that the workflow would never come back to. Such a step runs again.
import { runAgain } from "../../engine/loop.js";
import type { At } from "../../engine/machine.js";
import { isWithin, routeIn } from "../../engine/routes.js";
import { passIdOf } from "../../engine/state.js";
import type { RunContext } from "../context.js";
import { alert } from "../inbox.js";
import { effects, isUndone, mayStand, nameOf, type Effect } from "./effects.js";

/** @param checkpoint The one that `at` has just rolled back to. */
export function redoOutOfOrder(ctx: RunContext, at: At, checkpoint: { effects: number; route?: string }): void {
  const { run, cells, machine } = ctx;
  const isUndoneNow = (effect: Effect): boolean =>
    isUndone(effect) && (effect.rollback?.afterPass ?? 0) >= passIdOf(at.pass);
  for (let own: At | undefined = at; own; own = machine.callerOf(own.frame)) {
    const { frame, step: last } = own;
    if (!frame.resumed) continue;
    const reached = effects.range(cells, checkpoint.effects, run.counts.effects);
    const { steps } = machine.planOf(frame).workflow;
    const first = steps.findIndex(({ storeAs }) => isWithin(checkpoint.route ?? "", routeIn(frame.route, storeAs)));
    const undone = steps.filter(({ index, storeAs }) => {
      if (index >= first && index <= last.index) return false;
      const made = reached.filter(({ route }) => isWithin(route, routeIn(frame.route, storeAs)));
      // What could not be undone must not be done twice.
      return made.some(isUndoneNow) && !made.some(mayStand);
    });
    const routes = undone.map(({ storeAs }) => routeIn(frame.route, storeAs));
    tellOfEarlierRounds(
      ctx,
      reached.filter((effect) => isUndoneNow(effect) && routes.some((route) => isWithin(effect.route, route))),
    );
    runAgain(machine, frame, undone);
  }
}

/** A step runs again only once, however many rounds of its loop have been undone. */
function tellOfEarlierRounds(ctx: RunContext, undone: Effect[]): void {
  const last = new Map(undone.map(({ route, number }) => [route, number]));
  const names = [...new Set(undone.filter(({ route, number }) => last.get(route) !== number).map(nameOf))].join(", ");
  if (!names) return;
  const { id, engine } = ctx.run;
  const message = `Run ${id} of '${engine.workflow}': a rollback has undone several rounds of ${names}, which had been deferred past its checkpoint. Only the last round is made again, so make up for the others.`;
  alert(ctx, { severity: "error", source: "run", message, needs_person: true }, ["rounds", engine.workflow, names]);
}
