// Every change to a run goes the same way: let time pass, make the change, then bring everything else in line.
import { answer, dueAt, tick, wakeAt } from "../engine/answer.js";
import { abort } from "../engine/lifecycle.js";
import { TOO_SLOW } from "../engine/state.js";
import { applyVerdict, decide, resumeIfDecided, syncApprovals } from "./approvals/approvals.js";
import type { Host } from "./context.js";
import { conclude } from "./ending.js";
import { refuseBlockedFan, stopFan } from "./for-each/for-each.js";
import { isOver, stop } from "./lifecycle.js";
import { adoptEffects } from "./retry/carried-over.js";
import { isCleaningUp, releaseWaiter, undoFailure } from "./rollback/awaited-undos.js";
import { awaitsMate } from "./rollback/checkpoints.js";
import { undoableIn } from "./rollback/effects.js";
import { isSettling, undoNext, want } from "./rollback/undo.js";
import type { Task } from "./run.js";
import { admitNext } from "./semaphores.js";
import { perform } from "./tasks/actions.js";
import { settleUnknown, withdraw } from "./tasks/results.js";
import { earliest, removeTask, stepOf } from "./tasks/tasks.js";

export function transition<Result>(host: Host, change: (host: Host) => Result): Result {
  if ((nextWakeOf(host) ?? Infinity) <= host.now) {
    passTime(host);
    reconcile(host);
  }
  const result = change(host);
  reconcile(host);
  conclude(host);
  for (const waiver of host.machine.waivers) host.record("approval.waived", waiver);
  return result;
}

/** When time alone will change the run. */
export function nextWakeOf({ run, machine }: Host): number | null {
  const deadline = run.deadline === null || isOver(run) ? null : run.deadline + 1;
  return earliest(deadline, wakeAt(machine), ...run.tasks.map(({ dueAt }) => dueAt));
}

/** When the job of a task that only waits should ring. Null is never. */
export function ringAt(host: Host, task: Task): number | null {
  const at = stepOf(host, task);
  return earliest(task.dueAt, at ? dueAt(at.pass) : null);
}

function passTime(host: Host): void {
  const { run, now } = host;
  if (run.deadline !== null && now > run.deadline) {
    stop(host, { code: "R401", message: "the run did not finish before its timeout", reason: "timeout" });
  }
  for (const task of run.tasks)
    if (task.dueAt !== null && task.dueAt <= now && run.tasks.includes(task)) lapse(host, task);
  tick(host.machine);
}

function lapse(host: Host, task: Task): void {
  const at = stepOf(host, task);
  switch (task.kind) {
    case "approval": {
      const item = host.run.approvals.find(({ number }) => number === task.approval);
      if (item) decide(host, item, "expired");
      return;
    }
    case "event":
      // An agent that has gone silent has timed out.
      for (const open of host.run.tasks)
        if (open.kind === "callback" && open.action === task.action) open.deadline = host.now - 1;
      if (at) answer(at, { kind: "LivenessLost" });
      return;
    case "place":
      task.dueAt = null;
      return;
    case "work":
    case "callback":
      if (task.stopping) settleUnknown(host, task);
      else if (at) answer(at, { kind: "Error", code: "R401", message: TOO_SLOW, reason: "timeout" });
      return;
    default:
  }
}

/**
 * Goes round until the tasks, the approval queue and the undoing all agree with the engine.
 * An undo is chosen only after whatever may fail the run, since that can put newer effects in the queue.
 */
function reconcile(host: Host): void {
  do {
    dropStaleTasks(host);
    syncApprovals(host);
    adoptEffects(host);
    undoAbandoned(host);
  } while (
    admitNext(host) ||
    refuseBlockedFan(host) ||
    applyVerdict(host) ||
    performNext(host) ||
    releaseWaiter(host) ||
    failIfStuck(host) ||
    undoNext(host) ||
    resumeIfDecided(host)
  );
}

function dropStaleTasks(host: Host): void {
  const { run, machine } = host;
  if (run.tasks.length + run.undoing.waiters.length === 0) return;
  const pending = new Set(machine.active().map(({ pass }) => pass.pending?.id));
  run.undoing.waiters = run.undoing.waiters.filter(({ action }) => pending.has(action));
  for (const task of run.tasks) {
    if (task.action === null || pending.has(task.action)) continue;
    if (task.kind === "work" || task.kind === "callback") withdraw(host, task);
    else if (task.kind === "fan") {
      task.action = null;
      stopFan(host, task);
    } else removeTask(host, task);
  }
}

function undoAbandoned(host: Host): void {
  const { machine, run } = host;
  const failed = isOver(run) && run.engine.ending?.outcome !== "completed";
  const places = machine.abandoned.splice(0);
  if (failed && run.rollbackOnFail && !run.rolledBack) {
    run.rolledBack = true;
    places.push({ trail: "/", handling: false });
  }
  for (const place of places) want(host, undoableIn(host, place));
}

function performNext(host: Host): boolean {
  const { run, machine } = host;
  const taken = new Set([...run.tasks, ...run.approvals, ...run.undoing.waiters].map(({ action }) => action));
  const cleaningUp = isCleaningUp(host);
  const settling = isSettling(run);
  for (const at of machine.active()) {
    const action = at.pass.pending;
    if (!action || taken.has(action.id)) continue;
    // An attempt has to be over before it is unwound, or its report could overwrite that of the retry.
    if (action.kind === "Unwind" ? settling : cleaningUp || awaitsMate(host, at)) continue;
    perform(host, at, action);
    return true;
  }
  return false;
}

/** An undo has failed for good, and no step was waiting for it that could fail in its turn. */
function failIfStuck(host: Host): boolean {
  const { undoing } = host.run;
  const unheeded = undoing.stuck.find((number) => !undoing.heeded.includes(number));
  if (unheeded === undefined || undoing.waiters.some(({ effects }) => effects.includes(unheeded))) return false;
  undoing.heeded.push(unheeded);
  if (!isOver(host.run))
    abort(host.machine, { code: "F503", message: undoFailure(host, unheeded), reason: "rollback_failed" });
  return true;
}
