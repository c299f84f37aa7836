// Actions that are answered only once effects have been undone: `Unwind`, and the two kinds of rollback.
import type { ActionOf } from "../../engine/actions.js";
import { answer } from "../../engine/answer.js";
import type { At } from "../../engine/machine.js";
import type { Host } from "../context.js";
import type { Waiter } from "../run.js";
import { isIdempotent } from "../tasks/routes.js";
import { restoreCheckpoint } from "./checkpoints.js";
import { effects, mayStand, nameOf, undoableIn, type Effect } from "./effects.js";
import { keepOne, leftBy, refuseRestart } from "./restart.js";
import { inProgress, want } from "./undo.js";

export function unwind(host: Host, at: At, action: ActionOf<"Unwind">): void {
  if (action.restarting) {
    const left = leftBy(host, at);
    if (!keepOne(host, at, left)) undoFirst(host, action.id, left);
    return;
  }
  const { pass, step } = at;
  const nested = step.capability === "invoke";
  const standing = undoableIn(host, { trail: pass.trail, handling: at.frame.handling || step.handler });
  const [own] = standing;
  if (own && action.retrying && !nested && !step.wait && isIdempotent(host, at)) {
    host.run.undoing.carried[pass.trail] = own.number;
    return answer(at, { kind: "Unwound", clear: true });
  }
  undoFirst(host, action.id, standing);
}

export function undoFirst(host: Host, action: number, standing: Effect[]): void {
  want(host, standing);
  host.run.undoing.waiters.push({ action, effects: standing.map(({ number }) => number) });
}

/** Answers one action whose effects have all been dealt with. False when there is none. */
export function releaseWaiter(host: Host): boolean {
  const { undoing } = host.run;
  if (undoing.waiters.length === 0) return false;
  const open = new Set(inProgress(host));
  const waiter = undoing.waiters.find(({ effects }) => !effects.some((number) => open.has(number)));
  if (!waiter) return false;
  undoing.waiters = undoing.waiters.filter((other) => other !== waiter);
  const at = host.machine.awaiting(waiter.action);
  if (at) release(host, at, waiter);
  return true;
}

function release(host: Host, at: At, waiter: Waiter): void {
  const { queue, stuck, heeded } = host.run.undoing;
  const [culprit] = stuck;
  if (culprit !== undefined && waiter.effects.some((number) => queue.includes(number))) {
    heeded.push(...stuck.filter((number) => waiter.effects.includes(number)));
    return answer(at, { kind: "Error", code: "F503", message: undoFailure(host, culprit) });
  }
  const { pending } = at.pass;
  if (pending?.kind !== "Unwind") return restoreCheckpoint(host, at);
  const left = effects
    .findAll(host.cells, waiter.effects)
    .flatMap((effect) => (effect && mayStand(effect) ? effect : []));
  const [first] = left;
  if (!first || !pending.restarting) answer(at, { kind: "Unwound", clear: !first });
  else if (!keepOne(host, at, left)) refuseRestart(host, at, first);
}

export function undoFailure({ cells }: Host, number: number): string {
  const effect = effects.get(cells, number);
  return `${nameOf(effect)} could not be undone: ${effect.rollback?.attempts.at(-1)?.error ?? ""}`;
}

/** Whether the run is undoing something that no step waits for. Nothing new starts until that is over. */
export function isCleaningUp(host: Host): boolean {
  const { queue, waiters } = host.run.undoing;
  if (queue.length === 0) return false;
  const awaited = new Set(waiters.flatMap(({ effects }) => effects));
  return inProgress(host).some((number) => !awaited.has(number));
}
