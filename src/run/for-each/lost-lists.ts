// A list that has lost a `Promise.race` goes on, as any step does, but nobody can approve its items until it is awaited again.
import { isInLoser } from "../../engine/holds.js";
import type { At } from "../../engine/machine.js";
import { stepOf, type RunContext } from "../context.js";
import { isForEachBusy } from "../tasks/task.js";
import { forEachOf, stopForEach } from "./for-each.js";

export function hasListLost(ctx: RunContext, task: number): boolean {
  const list = forEachOf(ctx, task);
  const at = list && stepOf(ctx, list);
  return at !== undefined && isInLoser(at);
}

/** Stops one that would wait for ever, since its function has returned. False if there is none. */
export function stopLostList(ctx: RunContext): boolean {
  for (const task of ctx.run.tasks) {
    const at = task.kind === "fan" && !isForEachBusy(task) && task.tally.parked > 0 && stepOf(ctx, task);
    if (!at || !isLeftBehind(at)) continue;
    ctx.machine.orphaned.push(at.pass.trail);
    stopForEach(ctx, task);
    return true;
  }
  return false;
}

function isLeftBehind({ machine, frame, pass }: At): boolean {
  const { hasReturned, lost = [] } = frame.history ?? {};
  const caller = machine.callerOf(frame);
  return (hasReturned === true && lost.includes(pass.step)) || (caller !== undefined && isLeftBehind(caller));
}
