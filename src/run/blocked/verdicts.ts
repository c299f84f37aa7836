// What follows once it is known whether an effect has happened, from its `reconcile`, a late report or a person.
import { note } from "../../engine/machine.js";
import { failCall } from "../calls/calls.js";
import { keyNumberOf, removeTask, RunContext, stepOf } from "../context.js";
import { compareLanding } from "../rollback/alerts.js";
import { effectOutputs, effects, noteEffect, type Effect } from "../rollback/effects.js";
import type { BlockedTask, WorkTask } from "../tasks/task.js";
import {
  hasSucceeded,
  NOT_HAPPENED,
  wasUnanswered,
  type Failed,
  type Outcome,
  type Succeeded,
} from "../tasks/outcomes.js";
import { answerFailure, landingOf, settle } from "../tasks/results.js";
import { askLater, blockOf, blockOfEffect, redo, suspendStep, tryAgain, tryOf } from "./blocks.js";

/** A step that is lost this often is taken to be the cause. */
const MOST_LOSSES = 5;

export function takeVerdict(ctx: RunContext, asking: WorkTask, told: Outcome): void {
  removeTask(ctx, asking);
  const task = blockOf(ctx, asking.action);
  const at = stepOf(ctx, asking);
  if (!task?.doubt || !task.work || !at) return;
  if (told.kind !== "failure") return adopt(ctx, task, { ...told, kind: "success" });
  if (told.isFinal) return conclude(ctx, task, told);
  if (told.reason !== NOT_HAPPENED) return askLater(ctx, task, told.message);
  if (ctx.now < task.doubt.settledAt) task.dueAt = task.doubt.settledAt;
  else deny(ctx, task);
}

export function unblock(ctx: RunContext, task: BlockedTask): void {
  const trying = tryOf(ctx.run, task);
  if (trying) removeTask(ctx, trying);
  removeTask(ctx, task);
}

/** The run goes on as if the execution had ended so. */
export function conclude(ctx: RunContext, task: BlockedTask, outcome: Succeeded | Failed): void {
  const { id, step, frames, action, work } = task;
  unblock(ctx, task);
  if (work)
    settle(
      ctx,
      { kind: "work", id, step, frames, action, dueAt: null, deadline: null, claim: "", ...work },
      null,
      outcome,
    );
}

export function adopt(ctx: RunContext, task: BlockedTask, outcome: Succeeded | Failed): void {
  const at = stepOf(ctx, task);
  if (at && task.doubt) note(at, "reconciled", { outcome: "happened" });
  conclude(ctx, task, outcome);
}

/** It has not happened, so there is nothing to undo. The next attempt has the same key, since this one may yet arrive. */
export function deny(ctx: RunContext, task: BlockedTask, isByPerson = false): void {
  const { work, doubt } = task;
  const at = stepOf(ctx, task);
  unblock(ctx, task);
  if (!at || work?.effect === undefined) return;
  const { pass } = at;
  const denials = (effects.get(ctx.cells, work.effect).denials ?? 0) + 1;
  effects.update(ctx.cells, work.effect, { outcome: "none", repeated: false, denials });
  note(at, "reconciled", { outcome: NOT_HAPPENED });
  pass.keptKey = keyNumberOf(ctx, at);
  ctx.run.undoing.carried[pass.trail] = work.effect;

  const isLost = doubt?.failure.reason === "outcome_unknown";
  if (isByPerson || !doubt) redo(ctx, at, work);
  else if (isLost && (pass.crashes?.count ?? 0) >= MOST_LOSSES)
    suspendStep(ctx, at, { ...keepsCrashing(MOST_LOSSES), work, needsPerson: true });
  else if (isLost && (work.agent === undefined || denials < MOST_LOSSES)) redo(ctx, at, work);
  else {
    const { failure } = doubt;
    if (work.call !== undefined) failCall(ctx, work.call, { code: failure.reason, message: failure.message });
    answerFailure(ctx, "step", at, { kind: "failure", ...failure, acted: false }, !isLost && wasUnanswered(failure));
  }
}

function keepsCrashing(times: number): Pick<Failed, "reason" | "message"> {
  return { reason: "worker_crashed", message: `its worker was lost ${times} times while it was running` };
}

/** Word from an execution that was given up. False if it is for the effect's undo to deal with. */
export function takeLateAnswer(ctx: RunContext, effect: Effect, token: string, told: Outcome): boolean {
  const { cells, machine } = ctx;
  const { number, outcome, trail } = effect;
  const task = blockOfEffect(ctx, number);
  if (told.kind === "accepted" || !hasSucceeded(told)) {
    // It is no longer on its way.
    if (task?.doubt && !task.isSuspended && task.doubt.settledAt > ctx.now && effect.reportedBy !== token) {
      task.doubt.settledAt = ctx.now;
      tryAgain(ctx, task);
    }
    return true;
  }
  if (task && outcome !== "succeeded") adopt(ctx, task, told);
  else if (outcome === "succeeded") {
    if (effect.denials && effect.reportedBy !== token) compareLanding(ctx, effect, told.output ?? null);
  } else {
    const isRetrying = outcome === "in_flight";
    if (isRetrying) ctx.run.hasLateSuccess = true;
    effects.update(
      cells,
      number,
      isRetrying ? { hasLanded: true } : { outcome: "succeeded", error: null, reportedBy: token },
    );
    if (told.output !== undefined) effectOutputs.set(cells, number, told.output);
    noteEffect(ctx, effect, "late_success");
    const isWanted = machine.active().some(({ pass }) => pass.trail === trail);
    // A step that has failed has been told that nothing happened.
    return isRetrying || outcome !== "none" || isWanted;
  }
  return true;
}

/** Answers a step that is about to be tried again, if its last attempt has succeeded after all. False if there is none. */
export function adoptLanded(ctx: RunContext): boolean {
  const { tasks, undoing } = ctx.run;
  for (const [trail, number] of Object.entries(undoing.carried)) {
    const { reconciles, denials, outcome } = effects.get(ctx.cells, number);
    if (!(reconciles || denials) || outcome !== "succeeded") continue;
    const task = tasks.find((task) => task.kind === "work" && !task.claim && stepOf(ctx, task)?.pass.trail === trail);
    if (task?.kind !== "work") continue;
    settle(ctx, { ...task, effect: number }, null, landingOf(ctx, number));
    return true;
  }
  return false;
}
