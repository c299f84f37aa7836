// Undoes effects one at a time, newest first. Everything that wants an effect undone adds it to the one queue.
import { InvoqError } from "../../errors.js";
import { concludeCall } from "../calls/calls.js";
import { agentName, newTask, removeTask, type RunContext } from "../context.js";
import { idOf } from "../ids.js";
import { post } from "../inbox.js";
import type { Run, UndoTask } from "../run.js";
import { describeFailedUndo, namedBehind } from "./alerts.js";
import { effects, isUndone, mayStand, nameOf, type Effect, type Rollback } from "./effects.js";

const MAX_BACKOFF_MS = 5 * 60_000;

function without(numbers: number[], number: number): number[] {
  return numbers.filter((other) => other !== number);
}

export function setRollback({ run, cells }: RunContext, number: number, changes: Partial<Rollback>): Effect {
  const before = effects.get(cells, number).rollback ?? { status: "pending", attempts: [], earlier: 0, round: 0 };
  const rollback = { ...before, ...changes };
  const { undoing } = run;
  const listed = (numbers: number[], wanted: boolean): number[] =>
    wanted ? [...without(numbers, number), number].sort((a, b) => b - a) : without(numbers, number);
  undoing.queue = listed(undoing.queue, rollback.status === "pending" || rollback.status === "failed");
  undoing.stuck = listed(undoing.stuck, rollback.status === "failed");
  undoing.heeded = undoing.heeded.filter((heeded) => undoing.stuck.includes(heeded));
  undoing.used = true;
  undoing.held = listed(undoing.held, rollback.status === "held");
  return effects.update(cells, number, { rollback });
}

/** Queues those that nothing has tried to undo yet. */
export function queueUndos(ctx: RunContext, wanted: Effect[]): void {
  for (const { number, rollback } of wanted) if (!rollback) setRollback(ctx, number, { status: "pending" });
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
  const number = run.undoing.queue.find((next) => !isBlocked(ctx, next));
  if (number === undefined) return false;
  const effect = effects.get(ctx.cells, number);
  if (effect.outcome === "none") finish(ctx, number, "completed");
  else if (!effect.undo) finish(ctx, number, "unavailable");
  else if (isLeftToPerson(effect)) finish(ctx, number, "held");
  else addUndoTask(ctx, effect, ctx.now);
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
  failure: { message: string; retry: boolean } | null,
  partly = false,
): void {
  const error = failure?.message ?? null;
  removeTask(ctx, task);
  const attempts = [...(effects.get(ctx.cells, task.effect).rollback?.attempts ?? []), { at: ctx.now, error }];
  const effect = setRollback(ctx, task.effect, { attempts });
  const { rollback, undo, number } = effect;
  if (rollback?.round !== task.round) return;
  if (error === null) return finish(ctx, number, partly ? "unavailable" : "completed");

  const made = attempts.length - rollback.earlier;
  ctx.machine.note("undo_attempt_failed", effect.frame, effect.step, { attempt: made, message: error });
  if (!undo || made >= undo.max || !failure?.retry) return finish(ctx, number, "failed");
  addUndoTask(ctx, effect, ctx.now + Math.min(undo.backoffMs * 2 ** (made - 1), MAX_BACKOFF_MS));
}

function finish(ctx: RunContext, number: number, status: Rollback["status"]): void {
  const effect = setRollback(ctx, number, { status });
  if (effect.outcome !== "none") ctx.machine.note("undo_finished", effect.frame, effect.step, { status });
  const alerted = effect.call !== null && concludeCall(ctx, effect.call);
  if (status !== "failed") return;
  for (const named of [effect, ...namedBehind(ctx, effect)]) setRollback(ctx, named.number, { announced: true });
  if (alerted) return;
  const message = `${describeFailedUndo(ctx, effect)}.`;
  post(ctx, { kind: "alert", severity: "critical", source: "rollback", message, needs_person: true });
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
  if (!mayStand(effect) || !effect.rollback || effect.rollback.status === "pending") {
    const why = effect.rollback?.status === "pending" ? "is still being undone" : "has no open rollback";
    throw new InvoqError("conflict", `${nameOf(effect)} ${why}, so there is nothing to resolve`);
  }
  ctx.record("rollback.resolved", { rollback_id: idOf("undo", ctx.run.id, number), by, note });
  ctx.machine.note("undo_finished", effect.frame, effect.step, { status: "resolved", by, note });
  ctx.run.untold = true;
  setRollback(ctx, number, { status: "resolved", note });
}
