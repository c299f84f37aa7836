// Actions that are answered only once effects have been undone: a rollback, and the engine's `Unwind` of an attempt.
import type { ActionOf } from "../../engine/actions.js";
import { answer } from "../../engine/answer.js";
import type { At } from "../../engine/machine.js";
import { isIdempotent, type RunContext } from "../context.js";
import { keepsTrying, type AwaitedUndos } from "../run.js";
import { waitsBesideHolder } from "../semaphores.js";
import { undoFailure } from "./alerts.js";
import { restoreCheckpoint } from "./checkpoints.js";
import { effects, mayStand, undoableIn } from "./effects.js";
import { keepOne, leftBy, refuseRestart } from "./restart.js";
import { inProgress, undoFirst } from "./undo.js";

export function undoAttempt(ctx: RunContext, at: At, action: ActionOf<"Unwind">): void {
  if (action.restarting) {
    const left = leftBy(ctx, at);
    if (!keepOne(ctx, at, left)) undoFirst(ctx, action.id, left);
    return;
  }
  const { pass, step } = at;
  const nested = step.capability === "invoke";
  const standing = undoableIn(ctx, { trail: action.trail ?? pass.trail, handling: at.frame.handling || step.handler });
  const [own] = standing;
  if (own && action.retrying && !nested && !step.wait && isIdempotent(ctx, at)) {
    ctx.run.undoing.carried[pass.trail] = own.number;
    return answer(at, { kind: "Unwound", clear: true });
  }
  if (own) pass.keptKey = undefined;
  undoFirst(ctx, action.id, standing);
}

/** Answers one action whose effects have all been dealt with. False when there is none. */
export function answerAwaitedUndos(ctx: RunContext): boolean {
  const { undoing } = ctx.run;
  if (undoing.waiters.length === 0) return false;
  const open = new Set(inProgress(ctx));
  const isWaiting = ({ action, effects }: AwaitedUndos): boolean => {
    // A step that has retries left, or whose failure something may handle, sits out the outage that its undo has met too.
    const at = keepsTrying(ctx.run) ? ctx.machine.awaiting(action) : undefined;
    const isPatient = at?.pass.pending?.kind === "Unwind" && (at.pass.pending.retrying || mayBeHandled(at));
    return effects.some((number) => (isPatient ? undoing.queue.includes(number) : open.has(number)));
  };
  const waiter = undoing.waiters.find((one) => !isWaiting(one));
  if (!waiter) return false;
  undoing.waiters = undoing.waiters.filter((other) => other !== waiter);
  const at = ctx.machine.awaiting(waiter.action);
  if (at) release(ctx, at, waiter);
  return true;
}

/** Nobody can tell whether a function has a `catch`. */
function mayBeHandled({ machine, frame, step, pass }: At): boolean {
  if (pass.call || step.continueOnError || step.failureModes.some(({ recovery }) => recovery)) return true;
  const caller = machine.callerOf(frame);
  return caller !== undefined && mayBeHandled(caller);
}

function release(ctx: RunContext, at: At, waiter: AwaitedUndos): void {
  const { queue, stuck, heeded } = ctx.run.undoing;
  const [culprit] = stuck;
  if (culprit !== undefined && waiter.effects.some((number) => queue.includes(number))) {
    heeded.push(...stuck.filter((number) => waiter.effects.includes(number)));
    return answer(at, { kind: "Error", code: "F503", message: undoFailure(ctx, culprit) });
  }
  const { pending } = at.pass;
  if (pending?.kind !== "Unwind") return restoreCheckpoint(ctx, at);
  const left = effects
    .findAll(ctx.cells, waiter.effects)
    .flatMap((effect) => (effect && mayStand(effect) ? effect : []));
  const [first] = left;
  if (!first || !pending.restarting) answer(at, { kind: "Unwound", clear: !first });
  else if (!keepOne(ctx, at, left)) refuseRestart(ctx, at, first);
}

/** Whether the run is undoing something that no step waits for. Nothing new starts until that is over. */
export function isCleaningUp(ctx: RunContext): boolean {
  const { queue, waiters } = ctx.run.undoing;
  if (queue.length === 0 || waitsBesideHolder(ctx)) return false;
  const awaited = new Set(waiters.flatMap(({ effects }) => effects));
  return inProgress(ctx).some((number) => !awaited.has(number));
}
