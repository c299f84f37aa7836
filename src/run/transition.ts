// Every change to a run goes the same way: let time pass, make the change, then bring everything else in line.
import type { Action } from "../engine/actions.js";
import { answer } from "../engine/answer.js";
import { isOnHold } from "../engine/holds.js";
import { abort } from "../engine/lifecycle.js";
import type { At } from "../engine/machine.js";
import { applyVerdict, askPerson, hasNews, resumeIfDecided, syncApprovals } from "./approvals/approvals.js";
import { recheck } from "./approvals/recheck.js";
import { suspendStep, tryOf } from "./blocked/blocks.js";
import { adoptLanded } from "./blocked/verdicts.js";
import { calls, failCall, openCall, openDelegation } from "./calls/calls.js";
import { providerOf, removeTask, taskFor, type RunContext } from "./context.js";
import { passTime } from "./deadlines.js";
import { summaryOf } from "./documents/run.js";
import { endRun, tellWhatStands } from "./ending.js";
import { awaitEvent } from "./events/waits.js";
import { startForEach, stopForEach } from "./for-each/for-each.js";
import { stopLostList } from "./for-each/lost-lists.js";
import { closeOutdatedAlerts } from "./inbox.js";
import { awaitMessage, deliverMessage } from "./mailbox.js";
import { adoptEffects } from "./retry/carried-over.js";
import { suspendIfMoved } from "./retry/moved.js";
import { undoFailure } from "./rollback/alerts.js";
import { answerAwaitedUndos, isCleaningUp, undoAttempt } from "./rollback/awaited-undos.js";
import { awaitsSibling, rollBack, takeCheckpoint } from "./rollback/checkpoints.js";
import { effects, markOrphans, standingIn, undoableIn, type Effect } from "./rollback/effects.js";
import { inProgress, isSettling, queueUndos, undoNext } from "./rollback/undo.js";
import { isOver } from "./run.js";
import { isForEachBusy, isQueued, isSuspension, type BlockedTask, type Task } from "./tasks/task.js";
import { admitNext, hasItemSlot, releaseSlots } from "./semaphores.js";
import { noteTroubledEffects } from "./tallies.js";
import { withdraw, writeAudit } from "./tasks/results.js";
import { addWork } from "./tasks/work.js";
import { awaitsThread } from "./threads/thread.js";
import { syncTimeouts } from "./timeouts.js";
import { syncWorkflowTasks } from "./workflow-tasks.js";

export function transition<Result>(ctx: RunContext, change: (ctx: RunContext) => Result): Result {
  if ((ctx.nextDeadline ?? Infinity) <= ctx.now) {
    passTime(ctx);
    reconcile(ctx);
  }
  const result = change(ctx);
  reconcile(ctx);
  syncWorkflowTasks(ctx);
  conclude(ctx);
  syncTimeouts(ctx);
  closeOutdatedAlerts(ctx);
  noteTroubledEffects(ctx);
  for (const waiver of ctx.machine.waivers.splice(0)) ctx.record("approval.waived", waiver);
  return result;
}

/**
 * Goes round until the tasks, the approval queue and the undo queue all agree with the engine.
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
    adoptLanded(ctx) ||
    applyVerdict(ctx) ||
    deliverMessage(ctx) ||
    startNextAction(ctx) ||
    answerAwaitedUndos(ctx) ||
    stopLostList(ctx) ||
    failIfStuck(ctx) ||
    undoNext(ctx) ||
    resumeIfDecided(ctx)
  );
}

function dropStaleTasks(ctx: RunContext): void {
  const { run } = ctx;
  if (run.tasks.length + run.undoing.waiters.length === 0) return;
  const pending = new Set<number | undefined>();
  for (const { passes } of run.engine.frames) for (const pass of passes) pending.add(pass.pending?.id);
  run.undoing.waiters = run.undoing.waiters.filter(({ action }) => pending.has(action));
  for (const task of run.tasks) {
    if (task.action === null || pending.has(task.action)) continue;
    if (task.kind === "work" || task.kind === "callback") withdraw(ctx, task);
    else if (task.kind === "blocked") dropBlock(ctx, task);
    else if (task.kind === "fan") {
      task.action = null;
      stopForEach(ctx, task);
    } else removeTask(ctx, task);
  }
}

/** Its step has moved on, or has been given up. */
function dropBlock(ctx: RunContext, task: BlockedTask): void {
  removeTask(ctx, task);
  const call = task.work?.call === undefined ? undefined : calls.get(ctx.cells, task.work.call);
  if (call && call.state !== "done" && !call.error)
    failCall(ctx, call.number, { code: "cancelled", message: "it was cancelled" });
  if (task.isSuspended && !call && task.work?.effect !== undefined)
    spare(ctx, effects.get(ctx.cells, task.work.effect));
}

/** A suspended step is at rest. If its whole workflow has ended, its effect is undone only with the others. */
function spare({ machine }: RunContext, { trail, frame, outcome }: Effect): void {
  const index = machine.abandoned.findIndex((region) => region.trail === trail);
  if (index < 0 || outcome === "in_flight" || machine.frame(frame)) return;
  machine.abandoned.splice(index, 1);
  machine.orphaned.push(trail);
}

function undoAbandoned(ctx: RunContext): void {
  const { machine, run } = ctx;
  const failed = isOver(run) && run.engine.ending?.outcome !== "completed";
  const regions = machine.abandoned.splice(0);
  if (failed && run.rollbackOnFail && !run.rolledBack) {
    run.rolledBack = true;
    regions.push({ trail: "/", handling: false });
  }
  for (const region of regions) queueUndos(ctx, undoableIn(ctx, region));
  for (const trail of machine.orphaned.splice(0)) markOrphans(ctx, standingIn(ctx, trail));
}

function startNextAction(ctx: RunContext): boolean {
  const { run, machine } = ctx;
  const taken = new Set<number | null>();
  for (const takers of [run.tasks, run.approvals, run.undoing.waiters])
    for (const { action } of takers) taken.add(action);
  const cleaningUp = isCleaningUp(ctx);
  const settling = isSettling(run);
  for (const at of machine.active()) {
    const action = at.pass.pending;
    if (!action || taken.has(action.id) || isOnHold(at)) continue;
    // An attempt has to be over before it is undone, or its report could overwrite that of the retry.
    if (action.kind === "Unwind" ? settling : cleaningUp || awaitsSibling(ctx, at)) continue;
    if (awaitsThread(ctx, at)) continue;
    startAction(ctx, at, action);
    return true;
  }
  return false;
}

/** Answers an action of the engine on the spot, or adds the task that will. */
function startAction(ctx: RunContext, at: At, action: Action): void {
  if ((action.kind === "InvokeCapability" || action.kind === "FanOut") && suspendIfMoved(ctx, at)) return;
  switch (action.kind) {
    case "InvokeCapability":
      return invokeCapability(ctx, at, action.id);
    case "CreateCheckpoint":
      return takeCheckpoint(ctx, at);
    case "Rollback":
      return rollBack(ctx, at, action.id);
    case "Unwind":
      return undoAttempt(ctx, at, action);
    case "RequestApproval":
      return action.approver === "human" ? askPerson(ctx, at, action) : askMandate(ctx, at, action.id, action.digest);
    case "FanOut":
      if (at.step.forEach) startForEach(ctx, at, at.step.forEach);
      return;
    case "RecheckSource":
      return recheck(ctx, at);
    case "AwaitEvent":
      return awaitEvent(ctx, at, action);
    case "AwaitMessage":
      return awaitMessage(ctx, at, action.types);
    case "Suspend": {
      const { reason = "refused", message } = action.fault;
      return suspendStep(ctx, at, { reason, message, needsPerson: true });
    }
    case "Sleep":
      ctx.run.tasks.push({ ...taskFor(ctx, at), kind: "sleep", dueAt: action.until });
  }
}

function invokeCapability(ctx: RunContext, at: At, action: number): void {
  const { capability, domain } = at.step;
  if (capability === "checkpoint") return takeCheckpoint(ctx, at);
  if (capability === "rollback") return rollBack(ctx, at, action);
  if (capability === "delegate") return openDelegation(ctx, at);
  const provider = providerOf(ctx, capability, domain);
  if (provider?.agent) openCall(ctx, at, provider.agent, provider.queue);
  else if (provider) addWork(ctx, at, "step", provider);
  else if (capability === "audit") answer(at, { kind: "Output", value: writeAudit(ctx, at) });
  else {
    const known = ctx.catalogVersion.catalog.providers.some(({ id }) => id === capability);
    const message = `no handler serves '${capability}'${known ? ` in domain '${domain ?? ""}'` : ""}`;
    const reason = known ? "unsupported_domain" : "unsupported_capability";
    answer(at, { kind: "Error", code: "R402", message, reason, isObjection: true });
  }
}

function askMandate(ctx: RunContext, at: At, action: number, digest: string): void {
  const mandate = ctx.catalogVersion.catalog.mandates.find(({ id }) => id === at.step.approval?.approver.mandateRef);
  if (mandate) addWork(ctx, at, "mandate", mandate);
  else answer(at, { kind: "Decision", id: `mandate-${action}`, decision: "unavailable", approvers: [], digest });
}

/** An undo has failed for good, and no step was waiting for it that could fail with it. */
function failIfStuck(ctx: RunContext): boolean {
  const { undoing } = ctx.run;
  const unheeded = undoing.stuck.find((number) => !undoing.heeded.includes(number));
  if (unheeded === undefined || undoing.waiters.some(({ effects }) => effects.includes(unheeded))) return false;
  undoing.heeded.push(unheeded);
  if (!isOver(ctx.run))
    abort(ctx.machine, { code: "F503", message: undoFailure(ctx, unheeded), reason: "rollback_failed" });
  return true;
}

function conclude(ctx: RunContext): void {
  const { run } = ctx;
  const { ending } = run.engine;
  const undoing = inProgress(ctx).length > 0 || isSettling(run);
  if (run.endedAt === null) {
    if (ending && isOver(run) && !undoing) endRun(ctx, ending);
    else updateStatus(ctx, undoing);
  }
  if (run.item !== undefined || run.tickets.length > 0) releaseSlots(ctx, undoing);
  if (run.endedAt !== null && run.untold && !undoing) tellWhatStands(ctx);
}

function updateStatus(ctx: RunContext, undoing: boolean): void {
  const { run } = ctx;
  const suspensions = run.tasks.filter(isSuspension);
  const isWorking = (task: Task): boolean => {
    if (task.kind === "fan") return isForEachBusy(task);
    if (task.kind === "blocked") return !task.isSuspended;
    return (
      isQueued(task) &&
      task.kind !== "undo" &&
      task.unserved === undefined &&
      !suspensions.some((one) => tryOf(run, one) === task)
    );
  };
  const working = run.tasks.some(isWorking);
  const isSuspended =
    suspensions.length > 0 || run.tasks.some((task) => task.kind === "fan" && task.tally.suspended > 0);
  const was = run.status;
  if (run.startedAt === null) run.status = "pending";
  else if (undoing) run.status = "compensating";
  else if (working) run.status = "running";
  else if (isSuspended) run.status = "suspended";
  else run.status = run.engine.ending ? "deferred" : "waiting";
  if (run.status === "suspended" && was !== "suspended") ctx.notices.push({ type: "run.suspended", ...summaryOf(run) });

  const asks =
    run.approvals.some(({ status }) => status === "pending") ||
    run.tasks.some((task) => task.kind === "fan" && task.tally.parked > 0);
  const parked = asks && !isSuspended && !undoing && !working && (hasItemSlot(run) || !hasNews(run));
  // One decision can lead straight to the next question, which is news too.
  const asksAnew = ctx.notices.some(({ type }) => type === "approval.requested");
  if (parked && (!run.parked || asksAnew)) ctx.notices.push({ type: "run.parked", ...summaryOf(run) });
  run.parked = parked;
}
