// Every change to a run goes the same way: let time pass, make the change, then bring everything else in line.
import { answer, dueAt, tick, wakeAt } from "../engine/answer.js";
import { abort } from "../engine/lifecycle.js";
import { TOO_SLOW } from "../engine/state.js";
import { applyVerdict, decide, resumeIfDecided, syncApprovals } from "./approvals/approvals.js";
import type { RunContext } from "./context.js";
import { conclude } from "./ending.js";
import { refuseBlockedForEach, stopForEach } from "./for-each/for-each.js";
import { isOver, stop } from "./lifecycle.js";
import { adoptEffects } from "./retry/carried-over.js";
import { isCleaningUp, answerAwaitedUndos, undoFailure } from "./rollback/awaited-undos.js";
import { awaitsMate } from "./rollback/checkpoints.js";
import { undoableIn } from "./rollback/effects.js";
import { isSettling, undoNext, want } from "./rollback/undo.js";
import type { Task } from "./run.js";
import { admitNext } from "./semaphores.js";
import { execute } from "./tasks/actions.js";
import { settleUnknown, withdraw } from "./tasks/results.js";
import { earliest, removeTask, stepOf } from "./tasks/tasks.js";

export function transition<Result>(ctx: RunContext, change: (ctx: RunContext) => Result): Result {
  if ((nextWakeOf(ctx) ?? Infinity) <= ctx.now) {
    passTime(ctx);
    reconcile(ctx);
  }
  const result = change(ctx);
  reconcile(ctx);
  conclude(ctx);
  for (const waiver of ctx.machine.waivers) ctx.record("approval.waived", waiver);
  return result;
}

/** When time alone will change the run. */
export function nextWakeOf({ run, machine }: RunContext): number | null {
  const deadline = run.deadline === null || isOver(run) ? null : run.deadline + 1;
  return earliest(deadline, wakeAt(machine), ...run.tasks.map(({ dueAt }) => dueAt));
}

/** When the job of a task that only waits should ring. Null is never. */
export function wakeTimeOf(ctx: RunContext, task: Task): number | null {
  const at = stepOf(ctx, task);
  return earliest(task.dueAt, at ? dueAt(at.pass) : null);
}

function passTime(ctx: RunContext): void {
  const { run, now } = ctx;
  if (run.deadline !== null && now > run.deadline) {
    stop(ctx, { code: "R401", message: "the run did not finish before its timeout", reason: "timeout" });
  }
  for (const task of run.tasks)
    if (task.dueAt !== null && task.dueAt <= now && run.tasks.includes(task)) lapse(ctx, task);
  tick(ctx.machine);
}

function lapse(ctx: RunContext, task: Task): void {
  const at = stepOf(ctx, task);
  switch (task.kind) {
    case "approval": {
      const item = ctx.run.approvals.find(({ number }) => number === task.approval);
      if (item) decide(ctx, item, "expired");
      return;
    }
    case "event":
      // An agent that has gone silent has timed out.
      for (const open of ctx.run.tasks)
        if (open.kind === "callback" && open.action === task.action) open.deadline = ctx.now - 1;
      if (at) answer(at, { kind: "LivenessLost" });
      return;
    case "place":
      task.dueAt = null;
      return;
    case "work":
    case "callback":
      if (task.stopping) settleUnknown(ctx, task);
      else if (at) answer(at, { kind: "Error", code: "R401", message: TOO_SLOW, reason: "timeout" });
      return;
    default:
  }
}

/**
 * Goes round until the tasks, the approval queue and the undoing all agree with the engine.
 * An undo is chosen only after whatever may fail the run, since that can put newer effects in the queue.
 */
function reconcile(ctx: RunContext): void {
  do {
    dropStaleTasks(ctx);
    syncApprovals(ctx);
    adoptEffects(ctx);
    undoAbandoned(ctx);
  } while (
    admitNext(ctx) ||
    refuseBlockedForEach(ctx) ||
    applyVerdict(ctx) ||
    performNext(ctx) ||
    answerAwaitedUndos(ctx) ||
    failIfStuck(ctx) ||
    undoNext(ctx) ||
    resumeIfDecided(ctx)
  );
}

function dropStaleTasks(ctx: RunContext): void {
  const { run, machine } = ctx;
  if (run.tasks.length + run.undoing.waiters.length === 0) return;
  const pending = new Set(machine.active().map(({ pass }) => pass.pending?.id));
  run.undoing.waiters = run.undoing.waiters.filter(({ action }) => pending.has(action));
  for (const task of run.tasks) {
    if (task.action === null || pending.has(task.action)) continue;
    if (task.kind === "work" || task.kind === "callback") withdraw(ctx, task);
    else if (task.kind === "fan") {
      task.action = null;
      stopForEach(ctx, task);
    } else removeTask(ctx, task);
  }
}

function undoAbandoned(ctx: RunContext): void {
  const { machine, run } = ctx;
  const failed = isOver(run) && run.engine.ending?.outcome !== "completed";
  const places = machine.abandoned.splice(0);
  if (failed && run.rollbackOnFail && !run.rolledBack) {
    run.rolledBack = true;
    places.push({ trail: "/", handling: false });
  }
  for (const place of places) want(ctx, undoableIn(ctx, place));
}

function performNext(ctx: RunContext): boolean {
  const { run, machine } = ctx;
  const taken = new Set([...run.tasks, ...run.approvals, ...run.undoing.waiters].map(({ action }) => action));
  const cleaningUp = isCleaningUp(ctx);
  const settling = isSettling(run);
  for (const at of machine.active()) {
    const action = at.pass.pending;
    if (!action || taken.has(action.id)) continue;
    // An attempt has to be over before it is unwound, or its report could overwrite that of the retry.
    if (action.kind === "Unwind" ? settling : cleaningUp || awaitsMate(ctx, at)) continue;
    execute(ctx, at, action);
    return true;
  }
  return false;
}

/** An undo has failed for good, and no step was waiting for it that could fail in its turn. */
function failIfStuck(ctx: RunContext): boolean {
  const { undoing } = ctx.run;
  const unheeded = undoing.stuck.find((number) => !undoing.heeded.includes(number));
  if (unheeded === undefined || undoing.waiters.some(({ effects }) => effects.includes(unheeded))) return false;
  undoing.heeded.push(unheeded);
  if (!isOver(ctx.run))
    abort(ctx.machine, { code: "F503", message: undoFailure(ctx, unheeded), reason: "rollback_failed" });
  return true;
}
