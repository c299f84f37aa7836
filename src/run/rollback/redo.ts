// Steps run out of order around a deferred one. So a rollback can undo a step that is not between the checkpoint and the
// step that rolls back, and that the workflow would never come back to. Such a step runs again.
import { runAgain } from "../../engine/loop.js";
import type { At } from "../../engine/machine.js";
import { isWithin, routeIn } from "../../engine/routes.js";
import { passIdOf } from "../../engine/state.js";
import type { RunContext } from "../context.js";
import { effects, isUndone, mayStand, type Effect } from "./effects.js";

/** @param checkpoint The one that `at` has just rolled back to. */
export function redoOutOfOrder(
  { run, cells }: RunContext,
  at: At,
  checkpoint: { effects: number; route?: string },
): void {
  const { machine } = at;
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
    runAgain(machine, frame, undone);
  }
}
