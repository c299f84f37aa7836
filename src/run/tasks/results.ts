// What became of an execution, told by its worker or concluded when no word comes, and the answer that the engine gets.
import { answer } from "../../engine/answer.js";
import { questionOf } from "../../engine/approval.js";
import { TOO_SLOW } from "../../engine/faults.js";
import { inputsOf, type At } from "../../engine/machine.js";
import { isStandard } from "../../language/ontology.js";
import { isObject, member, type Json, type JsonObject } from "../../util/json.js";
import { isDecided } from "../approvals/approvals.js";
import { answerRecheck, sourceStepOf } from "../approvals/recheck.js";
import { announceHandoff, calls, delegationOf, failCall, succeedCall } from "../calls/calls.js";
import { findTask, newTask, removeTask, stepOf, timestamp, type RunContext } from "../context.js";
import { awaitEvent } from "../events/waits.js";
import { failRestore, finishRollback, markCheckpoint } from "../rollback/checkpoints.js";
import { addSideEffects, effectOutputs, effects, gatherSideEffects } from "../rollback/effects.js";
import { reportUndo } from "../rollback/undo.js";
import type { CallbackTask, Duty, WorkTask } from "../run.js";
import { spendTime } from "../timeouts.js";
import { reportLate } from "./late-results.js";
import { isUnknown, type Accepted, type Failed, type Outcome, type Succeeded } from "./outcomes.js";

/** How long an undo waits for a handler that was told to stop. */
export const SETTLE_MS = 5000;

export interface Report {
  task: number;
  token: string;
  /** As the claim returned it. A late report finds its effect by this, since its task is gone. */
  effect: number | null;
  outcome: Outcome;
  /** How long it ran. */
  durationMs?: number;
}

type Running = WorkTask | CallbackTask;

/** Safe to apply twice. */
export function report(ctx: RunContext, { task: taskId, token, effect, outcome, durationMs = 0 }: Report): void {
  const task = findTask(ctx, taskId);
  if (task?.kind === "undo") reportUndo(ctx, task, outcome.kind === "failure" ? outcome : null, outcome.partly);
  else if (task?.kind !== "work") reportLate(ctx, effect, token, outcome);
  // Redis has lost the claim of an effect that the task does not know.
  else if ((task.claim ?? token) === token && (effect === null || effect === task.effect)) {
    const at = stepOf(ctx, task);
    if (at) spendTime(at, task, durationMs);
    if (at && task.duty === "step") at.pass.ranMs = durationMs;
    settle(ctx, task, token, outcome);
  }
}

/** A repeatable effect that is broken off runs again. If its task has ended meanwhile, it may have outlived an undo. */
export function reportBrokenOff(ctx: RunContext, told: Report): void {
  if (!findTask(ctx, told.task)) report(ctx, told);
}

export function settleUnknown(
  ctx: RunContext,
  task: Running,
  message = "its worker was lost while it was running",
): void {
  settle(ctx, task, null, { kind: "failure", reason: "outcome_unknown", message, retry: true, acted: true });
}

export function settle(ctx: RunContext, task: Running, token: string | null, told: Outcome): void {
  const at = stepOf(ctx, task);
  removeTask(ctx, task);
  gatherSideEffects(ctx.cells, task);
  if (task.call !== undefined && told.handoff) announceHandoff(ctx, task.call, told.handoff);
  if (told.kind === "accepted" && at && task.duty === "step") return awaitCallback(ctx, task, at, told);
  const outcome: Succeeded | Failed = told.kind === "accepted" ? { ...told, kind: "success" } : told;
  const error = task.stopping ? stopError(task.stopping) : outcome.kind === "failure" ? errorOf(outcome) : null;
  if (task.effect !== undefined) logOutcome(ctx, task.effect, token, outcome, error);
  if (task.call !== undefined && error) failCall(ctx, task.call, error);
  if (!at) return;
  if (outcome.kind === "failure") {
    const agent =
      task.call === undefined ? "" : `the call to agent '${calls.get(ctx.cells, task.call).agent}' failed: `;
    return answerFailure(ctx, task.duty, at, { ...outcome, message: agent + outcome.message });
  }
  const output = task.call === undefined ? outcome.output : succeedCall(ctx, at, task.call, outcome.output);
  // A waiting delegate has had its answer, and goes on with its event.
  if (at.pass.pending?.kind !== "AwaitEvent") answerSuccess(ctx, task.duty, at, output);
}

/** The call stays open, and keeps its slot with the agent, until its result comes or its step gives up. */
function awaitCallback(ctx: RunContext, task: Running, at: At, accepted: Accepted): void {
  const callback: CallbackTask = { ...task, id: newTask(ctx, task.step).id, kind: "callback" };
  // No worker times it from here on.
  callback.dueAt = task.deadline === null ? null : task.deadline + 1;
  ctx.run.tasks.push(callback);
  if (task.effect !== undefined) addSideEffects(ctx.cells, task.effect, accepted.sideEffects);
  if (!at.step.wait || task.call === undefined) return;
  answerSuccess(ctx, task.duty, at, delegationOf(calls.get(ctx.cells, task.call), accepted.output));
  const { pending } = at.pass;
  if (pending?.kind !== "AwaitEvent") return;
  callback.action = pending.id;
  awaitEvent(ctx, at, pending);
}

function errorOf({ reason, message }: Failed): { code: string; message: string } {
  return { code: reason, message };
}

function stopError(code: "timeout" | "cancelled"): { code: string; message: string } {
  return { code, message: code === "timeout" ? TOO_SLOW : "it was cancelled" };
}

function logOutcome(
  ctx: RunContext,
  number: number,
  token: string | null,
  told: Succeeded | Failed,
  error: ReturnType<typeof errorOf> | null,
): void {
  const { cells } = ctx;
  const untouched = told.kind === "failure" && !told.acted && !effects.get(cells, number).repeated;
  const outcome = told.kind === "success" ? "succeeded" : untouched ? "none" : isUnknown(told) ? "unknown" : "failed";
  effects.update(cells, number, { outcome, error, reportedBy: token });
  if (told.sideEffects) addSideEffects(cells, number, told.sideEffects);
  if (told.output !== undefined) effectOutputs.set(cells, number, told.output);
}

/** The engine no longer waits for the task. An effect in flight is given time to stop; anything else just goes. */
export function withdraw(ctx: RunContext, task: Running): void {
  const stopping = task.deadline !== null && ctx.now > task.deadline ? "timeout" : "cancelled";
  task.action = null;
  task.stopping = stopping;
  if (task.kind === "work" && task.effect !== undefined) task.dueAt = ctx.now + SETTLE_MS;
  else settleUnknown(ctx, task);
}

export function answerSuccess(ctx: RunContext, duty: Duty, at: At, output: Json): void {
  const { capability } = at.step;
  const object = isObject(output) ? output : {};
  if (duty === "mandate") return answerMandate(ctx, at, output);
  if (duty === "restore") return finishRollback(ctx, at, object);
  if (duty === "recheck") return answerRecheck(at, withAnchors(sourceStepOf(at)?.capability ?? "", output));
  if (duty === "checkpoint" || capability === "checkpoint") return markCheckpoint(ctx, at, object);
  const value = capability === "audit" ? { ...writeAudit(ctx, at), ...object } : withAnchors(capability, output);
  answer(at, { kind: "Output", value });
}

function withAnchors(capability: string, output: Json): Json {
  const lacks = isStandard(capability) && isObject(output) && !Object.hasOwn(output, "evidence_anchors");
  return lacks ? { ...output, evidence_anchors: [] } : output;
}

function answerFailure(
  ctx: RunContext,
  duty: Duty,
  at: At,
  { reason, message, retry, retryAfterMs, thrown }: Failed,
): void {
  if (duty === "mandate") return answerMandate(ctx, at, { decision: "unavailable", note: message });
  if (duty === "restore") return failRestore(ctx, at, message);
  answer(at, {
    kind: "Error",
    code: reason === "timeout" ? "R401" : "R402",
    message,
    reason,
    final: !retry,
    retryAfterMs,
    thrown,
  });
}

function answerMandate(ctx: RunContext, at: At, verdict: Json): void {
  const { pending } = at.pass;
  if (pending?.kind !== "RequestApproval") return;
  const mandate = at.step.approval?.approver.mandateRef ?? "";
  // A verdict that was stored while the mandate was being asked comes first. The step is deferred again, to get it.
  const decision = isDecided(ctx, at) ? "unavailable" : member(verdict, "decision");
  const note = member(verdict, "note");
  const place = { path: at.frame.path, step: at.step.storeAs, purpose: at.step.purpose, digest: pending.digest };
  ctx.record("approval.mandate", { ...place, mandate, decision, note, shown: questionOf(at).shown });
  answer(at, {
    kind: "Decision",
    id: `mandate-${pending.id}`,
    decision: typeof decision === "string" ? decision : "unavailable",
    approvers: [mandate],
    digest: pending.digest,
    note: typeof note === "string" ? note : undefined,
  });
}

export function writeAudit(ctx: RunContext, at: At): JsonObject {
  const inputs = inputsOf(at);
  const id = `${ctx.run.id}:${at.pass.pending?.id ?? 0}`;
  const place = { audit_id: id, path: at.frame.path, step: at.step.storeAs };
  ctx.record("step.audit", { ...place, event: member(inputs, "event"), context: member(inputs, "context") });
  return { recorded: true, audit_id: id, timestamp: timestamp(ctx.now), evidence_anchors: [] };
}
