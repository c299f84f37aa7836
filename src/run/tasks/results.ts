// What became of an execution, told by its worker or concluded when no word comes, and the answer that the engine gets.
import { answer } from "../../engine/answer.js";
import { questionOf } from "../../engine/approval.js";
import { TOO_SLOW } from "../../engine/faults.js";
import { inputsOf, type At } from "../../engine/machine.js";
import { NEVER_COMPENSATED } from "../../engine/program.js";
import { flawOfOutput } from "../../engine/step.js";
import { isStandard } from "../../language/ontology.js";
import { isObject, member, type Json, type JsonObject } from "../../util/json.js";
import { isDecided } from "../approvals/approvals.js";
import { answerRecheck, sourceStepOf } from "../approvals/recheck.js";
import { intercept, type Running } from "../blocked/failures.js";
import { announceHandoff, calls, delegationOf, failCall, succeedCall } from "../calls/calls.js";
import { newTask, removeTask, stepOf, timestamp, type RunContext } from "../context.js";
import { awaitEvent } from "../events/waits.js";
import { compareLanding, tellOfDoubt } from "../rollback/alerts.js";
import { failRestore, finishRollback, markCheckpoint } from "../rollback/checkpoints.js";
import { addSideEffects, effectOutputs, effects, gatherSideEffects } from "../rollback/effects.js";
import type { CallbackTask, Duty } from "./task.js";
import { isUnknown, wasUnanswered, type Accepted, type Failed, type Outcome, type Succeeded } from "./outcomes.js";

/** How long an undo waits for a handler that was told to stop. */
export const SETTLE_MS = 5000;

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
  const outcome = checked(ctx, task, at, told.kind === "accepted" ? { ...told, kind: "success" } : told);
  if (at && outcome.kind === "failure" && intercept(ctx, task, at, token, outcome)) return;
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

/** How an attempt ended that has succeeded after it was given up. */
export function landingOf({ cells }: RunContext, effect: number): Succeeded | Failed {
  const output = effectOutputs.find(cells, effect);
  if (output !== undefined) return { kind: "success", output };
  const message = "that was after it had been given up, and its output was refused";
  return { kind: "failure", reason: "invalid_output", message, retry: false, acted: true, isDefect: true };
}

/** With what the record knows, and the worker did not. */
function checked(ctx: RunContext, task: Running, at: At | undefined, told: Succeeded | Failed): Succeeded | Failed {
  const effect = ctx.run.hasLateSuccess && task.effect !== undefined ? effects.get(ctx.cells, task.effect) : undefined;
  if (effect?.hasLanded) {
    effects.update(ctx.cells, effect.number, { hasLanded: false });
    if (told.kind === "failure") return landingOf(ctx, effect.number);
    compareLanding(ctx, effect, told.output);
  }
  if (told.kind === "failure" || !at || task.duty !== "step" || task.call !== undefined) return told;
  const { step } = at;
  const isContracted = !NEVER_COMPENSATED.has(step.capability) || step.capability === "persist";
  const message = isContracted ? flawOfOutput(step, withAnchors(step.capability, told.output)) : null;
  if (message === null) return told;
  return { ...told, kind: "failure", reason: "invalid_output", message, retry: false, acted: true, isDefect: true };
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
  effects.append(cells, number, { outcome, error, reportedBy: token });
  if (told.sideEffects) addSideEffects(cells, number, told.sideEffects);
  if (told.output !== undefined) effectOutputs.set(cells, number, told.output);
  if (
    (outcome === "unknown" || outcome === "failed") &&
    error &&
    error.code !== "cancelled" &&
    wasUnanswered({ ...told, reason: error.code })
  )
    tellOfDoubt(ctx, effects.get(cells, number));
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

export function withAnchors(capability: string, output: Json): Json {
  const lacks = isStandard(capability) && isObject(output) && !Object.hasOwn(output, "evidence_anchors");
  return lacks ? { ...output, evidence_anchors: [] } : output;
}

export function answerFailure(
  ctx: RunContext,
  duty: Duty,
  at: At,
  { reason, message, retry, retryAfterMs, thrown }: Failed,
  deservesRetry = false,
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
    deservesRetry,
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
