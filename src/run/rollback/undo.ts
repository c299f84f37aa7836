// Undoes effects one at a time, newest first. Everything that wants an effect undone adds it to the one queue.
import { InvoqError } from "../../errors.js";
import { digest } from "../../util/digest.js";
import { concludeCall } from "../calls/calls.js";
import { agentName, newTask, removeTask, type RunContext } from "../context.js";
import { idOf } from "../ids.js";
import { alert } from "../inbox.js";
import { hasEnded, type Run } from "../run.js";
import type { UndoTask } from "../tasks/task.js";
import { takeSlotsToUndo } from "../semaphores.js";
import type { Failed } from "../tasks/outcomes.js";
import { describeFailedUndo, namedBehind } from "./alerts.js";
import { effects, isUndone, mayStand, nameOf, noteEffect, type Effect, type Rollback } from "./effects.js";

const MAX_BACKOFF_MS = 5 * 60_000;
const KEEP_TRYING_EVERY_MS = 60_000;
const KEEP_TRYING_FOR_MS = 86_400_000;
/** Of the attempts after the quick ones. The last one kept is always the latest. */
const SLOW_ATTEMPTS_KEPT = 10;

function without(numbers: number[], number: number): number[] {
  return numbers.filter((other) => other !== number);
}

export function setRollback({ run, cells }: RunContext, number: number, changes: Partial<Rollback>): Effect {
  const first: Rollback = {
    status: "pending",
    attempts: [],
    earlier: 0,
    round: 0,
    afterPass: run.engine.counts.regions,
  };
  const before = effects.get(cells, number).rollback ?? first;
  const rollback = { ...before, ...changes };
  const { undoing } = run;
  const listed = (numbers: number[], wanted: boolean): number[] =>
    wanted ? [...without(numbers, number), number].sort((a, b) => b - a) : without(numbers, number);
  undoing.queue = listed(undoing.queue, rollback.status === "pending" || rollback.status === "failed");
  undoing.stuck = listed(undoing.stuck, rollback.status === "failed");
  undoing.heeded = undoing.heeded.filter((heeded) => undoing.stuck.includes(heeded));
  undoing.retries &&= undoing.retries.filter(({ effect }) => undoing.stuck.includes(effect));
  undoing.used = true;
  undoing.held = listed(undoing.held, rollback.status === "held");
  return effects.update(cells, number, { rollback });
}

/** Queues those that nothing has tried to undo yet. */
export function queueUndos(ctx: RunContext, wanted: Effect[]): void {
  for (const { number, rollback, mayStay } of wanted)
    if (!rollback && !mayStay) setRollback(ctx, number, { status: "pending" });
}

/** The action is answered once these have been undone. */
export function undoFirst(ctx: RunContext, action: number, standing: Effect[]): void {
  queueUndos(ctx, standing);
  ctx.run.undoing.waiters.push({ action, effects: standing.map(({ number }) => number) });
}

/** Queues an effect whatever became of earlier undos, with a full set of attempts. */
export function undoAgain(ctx: RunContext, { number, rollback }: Effect): void {
  const round = (rollback?.round ?? 0) + 1;
  setRollback(ctx, number, { status: "pending", round, earlier: rollback?.attempts.length ?? 0 });
}

/** Older effects wait behind an undo that has failed, to keep the order. What itself failed never waits. */
function isBlocked({ run, cells }: RunContext, number: number): boolean {
  const { stuck } = run.undoing;
  if (stuck.includes(number)) return true;
  return stuck.some((newer) => newer > number) && effects.get(cells, number).outcome === "succeeded";
}

/** The effects that will be undone without a person's help. */
export function inProgress(ctx: RunContext): number[] {
  return ctx.run.undoing.queue.filter((number) => !isBlocked(ctx, number));
}

/** Whether a step that was told to stop may still be acting. Nothing is undone until it is known what it did. */
export function isSettling({ tasks }: Run): boolean {
  return tasks.some((task) => (task.kind === "work" ? task.stopping : task.kind === "fan" && task.action === null));
}

/** `on_fail: notify` leaves a failed call to a person, unless it timed out or a person has asked for its undo. */
export function isLeftToPerson({ notifyOnly, error, rollback }: Effect): boolean {
  return notifyOnly && error !== null && error.code !== "timeout" && rollback?.round === 0;
}

/** Starts the undo of the next effect in the queue. False when none can start now. */
export function undoNext(ctx: RunContext): boolean {
  const { run } = ctx;
  if (isSettling(run) || run.tasks.some(({ kind }) => kind === "undo")) return false;
  const due = run.undoing.retries?.find(({ at }) => at <= ctx.now);
  const number = run.undoing.queue.find((next) => !isBlocked(ctx, next)) ?? due?.effect;
  if (number === undefined) return false;
  const effect = effects.get(ctx.cells, number);
  if (effect.outcome === "none") finish(ctx, number, "completed");
  else if (!effect.undo) finish(ctx, number, "unavailable");
  else if (isLeftToPerson(effect)) finish(ctx, number, "held");
  else if (takeSlotsToUndo(ctx, effect)) addUndoTask(ctx, effect, ctx.now);
  else return false;
  return true;
}

function addUndoTask(
  ctx: RunContext,
  { number, step, queue, rollback, agent, capability }: Effect,
  notBefore: number,
): void {
  const round = rollback?.round ?? 0;
  ctx.run.tasks.push({
    ...newTask(ctx, step),
    kind: "undo",
    queue,
    effect: number,
    round,
    notBefore,
    capability: agent === null ? capability : agentName(agent),
  });
}

/**
 * @param failure Null when the attempt undid the effect.
 * @param partly It did all that it could, and some of the effect has no undo.
 */
export function reportUndo(
  ctx: RunContext,
  task: UndoTask,
  failure: Pick<Failed, "message" | "retry" | "retryAfterMs"> | null,
  partly = false,
): void {
  const error = failure?.message ?? null;
  removeTask(ctx, task);
  const effect = logAttempt(ctx, effects.get(ctx.cells, task.effect), error);
  const { rollback, undo, number } = effect;
  if (rollback?.round !== task.round) return;
  if (!failure) return finish(ctx, number, partly ? "unavailable" : "completed");
  if (rollback.status === "failed") return keepTrying(ctx, effect, failure);

  const made = rollback.attempts.length - rollback.earlier;
  noteEffect(ctx, effect, "undo_attempt_failed", { attempt: made, message: error });
  if (undo && made < undo.max && failure.retry) {
    const backoffMs = Math.max(undo.backoffMs * 2 ** (made - 1), failure.retryAfterMs ?? 0);
    return addUndoTask(ctx, effect, ctx.now + Math.min(backoffMs, MAX_BACKOFF_MS));
  }
  keepTrying(ctx, setRollback(ctx, number, { status: "failed" }), failure);
  finish(ctx, number, "failed");
}

function logAttempt(ctx: RunContext, { number, rollback, undo }: Effect, error: string | null): Effect {
  const { attempts = [], earlier = 0, omitted = 0 } = rollback ?? {};
  const isFull = attempts.length >= earlier + (undo?.max ?? 0) + SLOW_ATTEMPTS_KEPT;
  const kept = isFull ? { attempts: attempts.slice(0, -1), omitted: omitted + 1 } : { attempts };
  return setRollback(ctx, number, { ...kept, attempts: [...kept.attempts, { at: ctx.now, error }] });
}

/** Sets the time of the next attempt at an undo that has failed, if there is to be one. */
function keepTrying(
  { run, now }: RunContext,
  { number, undo }: Effect,
  { retry, retryAfterMs = 0 }: Pick<Failed, "retry" | "retryAfterMs">,
): void {
  if (!undo?.keepsTrying) return;
  const { retries = [] } = run.undoing;
  const until = retries.find(({ effect }) => effect === number)?.until ?? now + KEEP_TRYING_FOR_MS;
  // So that the runs of one outage do not all come back in the same second.
  const spread = 0.75 + parseInt(digest(run.id).slice(0, 2), 16) / 1024;
  const at = now + Math.max(Math.round(KEEP_TRYING_EVERY_MS * spread), retryAfterMs);
  const others = retries.filter(({ effect }) => effect !== number);
  run.undoing.retries = retry && at <= until ? [...others, { effect: number, at, until }] : others;
}

function finish(ctx: RunContext, number: number, status: Rollback["status"]): void {
  const effect = setRollback(ctx, number, { status });
  if (effect.outcome !== "none") noteEffect(ctx, effect, "undo_finished", { status });
  const alerted = effect.call !== null && concludeCall(ctx, effect.call);
  if (status !== "failed") return;
  for (const named of [effect, ...namedBehind(ctx, effect)]) setRollback(ctx, named.number, { announced: true });
  if (alerted) return;
  const message = `${describeFailedUndo(ctx, effect)}.`;
  const cause = ["undo", effect.agent, effect.capability, effect.domain];
  alert(ctx, { severity: "critical", source: "rollback", message, needs_person: true }, cause, { effects: [number] });
}

export function retryUndo(ctx: RunContext, number: number, by: string | null): void {
  const effect = effects.get(ctx.cells, number);
  const status = effect.rollback?.status;
  if (status === "pending") return;
  if (status !== "failed" && status !== "held") {
    const state = isUndone(effect) ? "has been undone" : status ? "has no way to be undone" : "has no rollback";
    throw new InvoqError("conflict", `${nameOf(effect)} ${state}; only a failed or held rollback can be retried`);
  }
  ctx.record("rollback.retried", { rollback_id: idOf("undo", ctx.run.id, number), by });
  ctx.run.untold = true;
  undoAgain(ctx, effect);
}

export function resolveUndo(ctx: RunContext, number: number, by: string | null, note: string): void {
  const effect = effects.get(ctx.cells, number);
  if (effect.rollback?.status === "resolved" && effect.rollback.note === note) return;
  // One that may stay never gets a rollback, and yet can block a retry.
  const isResolvable = effect.rollback ? effect.rollback.status !== "pending" : effect.mayStay && hasEnded(ctx.run);
  if (!mayStand(effect) || !isResolvable) {
    const why = effect.rollback?.status === "pending" ? "is still being undone" : "has no open rollback";
    throw new InvoqError("conflict", `${nameOf(effect)} ${why}, so there is nothing to resolve`);
  }
  ctx.record("rollback.resolved", { rollback_id: idOf("undo", ctx.run.id, number), by, note });
  noteEffect(ctx, effect, "undo_finished", { status: "resolved", by, note });
  ctx.run.untold = true;
  ctx.run.tasks = ctx.run.tasks.filter((task) => task.kind !== "undo" || task.effect !== number);
  setRollback(ctx, number, { status: "resolved", note });
}
