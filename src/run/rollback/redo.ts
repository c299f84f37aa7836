// Steps run out of order around a deferred one. So a rollback can undo a step that is not between the checkpoint and the
// step that rolls back, and that the workflow would never come back to. Such a step runs again.
import { runAgain } from "../../engine/loop.js";
import type { At } from "../../engine/machine.js";
import { isWithin, routeIn } from "../../engine/routes.js";
import { passIdOf } from "../../engine/state.js";
import { isUndone, mayStand, type Effect } from "./effects.js";

/**
 * @param reached The effects since the checkpoint, now that the rollback is over.
 * @param checkpoint The route of the step that took it.
 */
export function redoOutOfOrder(at: At, reached: Effect[], checkpoint: string): void {
  const { machine } = at;
  const isUndoneNow = (effect: Effect): boolean =>
    isUndone(effect) && (effect.rollback?.afterPass ?? 0) >= passIdOf(at.pass);
  for (let own: At | undefined = at; own; own = machine.callerOf(own.frame)) {
    const { frame, step: last } = own;
    if (!frame.resumed) continue;
    const { steps } = machine.planOf(frame).workflow;
    const first = steps.findIndex(({ storeAs }) => isWithin(checkpoint, routeIn(frame.route, storeAs)));
    const undone = steps.filter(({ index, storeAs }) => {
      if (index >= first && index <= last.index) return false;
      const made = reached.filter(({ route }) => isWithin(route, routeIn(frame.route, storeAs)));
      // What could not be undone must not be done twice.
      return made.some(isUndoneNow) && !made.some(mayStand);
    });
    runAgain(machine, frame, undone);
  }
}
