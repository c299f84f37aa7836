// The failures of an execution that do not fail its step: a doubt that can be cleared, a bug, and a limit of invoq's.
import { answer } from "../../engine/answer.js";
import { TOO_SLOW } from "../../engine/faults.js";
import { retryOfInvoke } from "../../engine/invoke.js";
import { note, type At } from "../../engine/machine.js";
import { isHandled } from "../../engine/step.js";
import { PLAIN_APPROVAL } from "../../language/plain-step.js";
import { hasMuchToLose, type RunContext } from "../context.js";
import { addSideEffects, effectOutputs, effects, mayStand, standingIn, type Effect } from "../rollback/effects.js";
import type { CallbackTask, Work, WorkTask } from "../tasks/task.js";
import { isUnknown, wasUnanswered, type Failed } from "../tasks/outcomes.js";
import { beginAsking, redo, suspendStep } from "./blocks.js";

/** How long a handler that has ignored its timeout is taken to be still at work, whatever `reconcile` finds. */
const STILL_AT_WORK_MS = 15_000;
/** The same for a request without an answer, where no further attempt with its key would cover it. */
const ON_ITS_WAY_MS = 5000;

export type Running = WorkTask | CallbackTask;

/** True if the step is blocked, or starts over, and so is not to be told of the failure. */
export function intercept(ctx: RunContext, task: Running, at: At, token: string | null, told: Failed): boolean {
  if (task.kind !== "work" || task.duty === "reconcile") return false;
  const { duty, queue, call, agent } = task;
  const work = { duty, queue, call, agent, effect: task.effect ?? ctx.run.undoing.carried[at.pass.trail] };
  const effect = work.effect === undefined ? undefined : effects.get(ctx.cells, work.effect);
  const isDefect =
    told.isDefect === true || (told.mayBeDefect && hasMuchToLose(ctx.run, effect ? 1 : 0) && !isHandled(at, "R402"));
  if (told.stricter && duty === "step") applyFlag(ctx, at, work, effect, told);
  else if (isDefect && (ctx.run.agent === null || (effect && told.reason === "invalid_output")))
    suspendFor(ctx, at, work, effect, { ...told, isClaimed: task.claim !== undefined });
  else if (task.effect !== undefined && effect && isInDoubt(task, effect, told))
    doubt(ctx, at, task, work, token, told);
  else if (isLost(effect, told) && !effect?.undo && !task.repeatable && wouldUndoOthers(ctx, at))
    suspendFor(ctx, at, work, effect, { ...told, reason: "outcome_unknown", isClaimed: true });
  else return false;
  return true;
}

/** Its worker was lost, or an effect's connection broke. A timeout is the author's own word. */
function isLost(effect: Effect | undefined, told: Failed): boolean {
  const isBroken = told.reason === "handler_error" && told.acted && told.retry && wasUnanswered(told);
  return told.reason === "outcome_unknown" || (isBroken && effect !== undefined);
}

/** Whether the step's failure would take back effects that nothing is wrong with. */
function wouldUndoOthers(ctx: RunContext, at: At): boolean {
  const { rollbackOnFail, item } = ctx.run;
  const regionOf = (at: At): string | undefined => {
    const { machine, frame, pass } = at;
    // A nested run is undone before it is tried again.
    const again = at.step.capability === "invoke" && pass.attempt <= retryOfInvoke(at).max ? pass.trail : undefined;
    if (isHandled(at, "R402")) return again;
    const caller = machine.callerOf(frame);
    const above = caller ? regionOf(caller) : rollbackOnFail ? "/" : undefined;
    const transaction = pass.call?.within && frame.trail + pass.call.within.replace(/(?<=\/).*/, "");
    return above ?? (machine.planOf(frame).workflow.rollbackOnFail ? frame.trail : (transaction ?? again));
  };
  const region = regionOf(at);
  if (isHandled(at, "R402")) return false;
  if (item?.stopOnError) return true;
  // A failure also stops the steps that are at work beside it.
  const isAtWork = ({ number }: Effect): boolean =>
    ctx.run.tasks.some((task) =>
      task.kind === "work"
        ? task.effect === number
        : task.kind === "blocked" && !task.isSuspended && task.work?.effect === number,
    );
  return standingIn(ctx, "/").some((one) => one.undo && ((!!region && one.trail.startsWith(region)) || isAtWork(one)));
}

/** An agent that answers with an error has spoken, and so has a handler that says that retrying is pointless. */
function isInDoubt({ timedOut }: WorkTask, { reconciles, repeated, agent }: Effect, told: Failed): boolean {
  if (!reconciles || !(told.acted || repeated)) return false;
  return agent === null ? timedOut === true || isUnknown(told) || told.retry : told.reason === "outcome_unknown";
}

function doubt(ctx: RunContext, at: At, { timedOut }: WorkTask, work: Work, token: string | null, told: Failed): void {
  const { reason, message, retry, retryAfterMs, thrown } = told;
  const failure = timedOut
    ? { reason: "timeout", message: TOO_SLOW, retry: true }
    : { reason, message, retry, retryAfterMs, thrown };
  const number = work.effect ?? 0;
  effects.update(ctx.cells, number, {
    outcome: "unknown",
    error: { code: failure.reason, message: failure.message },
    reportedBy: token,
  });
  addSideEffects(ctx.cells, number, told.sideEffects);
  const isLast = at.pass.attempt > Math.max(at.step.retry.max, 1) && failure.reason !== "outcome_unknown";
  const waitMs = timedOut && token === null ? STILL_AT_WORK_MS : isLast && wasUnanswered(failure) ? ON_ITS_WAY_MS : 0;
  note(at, "outcome_unknown", { reason: failure.reason, message: failure.message });
  beginAsking(ctx, at, work, { failure, settledAt: ctx.now + waitMs });
}

export function suspendFor(
  ctx: RunContext,
  at: At,
  work: Work,
  effect: Effect | undefined,
  { reason, message, acted, output, isClaimed }: Failed & { isClaimed: boolean },
): void {
  const hasSucceeded = reason === "invalid_output";
  if (effect) {
    const outcome = hasSucceeded ? "succeeded" : acted || effect.repeated ? "unknown" : "none";
    effects.update(ctx.cells, effect.number, { outcome, error: null });
    if (output !== undefined) effectOutputs.set(ctx.cells, effect.number, output);
  }
  // What starts at most once is not tried again by itself, and nor is what kills its worker.
  const needsPerson = acted && (isClaimed || effect !== undefined || !hasSucceeded);
  const prefix = hasSucceeded ? "it has succeeded, but " : "";
  suspendStep(ctx, at, { reason, message: prefix + message, work, needsPerson });
}

/** The step starts over with the flag, unless it may have acted under the laxer one, or nobody could approve it. */
function applyFlag(
  ctx: RunContext,
  at: At,
  work: Work,
  effect: Effect | undefined,
  { stricter, reason, message }: Failed,
): void {
  const { machine, frame, pass } = at;
  if (stricter === "requiresApproval" && machine.state.attendance === "unattended")
    return suspendStep(ctx, at, { reason, message: `${message}, and nobody attends the run`, work });
  const flags = {
    mutation: { mutation: true },
    requiresApproval: { approval: PLAIN_APPROVAL },
    requiresCheckpoint: { requiresCheckpoint: true },
    idempotent: { atMostOnce: true },
  } as const;
  pass.raised = { ...pass.raised, ...(stricter && flags[stricter]) };
  note(at, "flag_raised", { flag: stricter ?? null });
  if (stricter === "idempotent" && effect && mayStand(effect)) {
    const why = `it is no longer idempotent, and an earlier attempt may have acted`;
    return suspendStep(ctx, at, { reason: "outcome_unknown", message: why, work, needsPerson: true });
  }
  if (stricter === "mutation" || stricter === "idempotent") redo(ctx, machine.at(frame, pass), work);
  else
    answer(machine.at(frame, pass), {
      kind: "Again",
      from: stricter === "requiresApproval" ? "approval" : "checkpoint",
    });
}
