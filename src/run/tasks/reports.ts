// What a worker says of an execution that it has carried out.
import { takeVerdict } from "../blocked/verdicts.js";
import { findTask, RunContext, stepOf } from "../context.js";
import { reportUndo } from "../rollback/undo.js";
import { spendTime } from "../timeouts.js";
import { reportLate } from "./late-results.js";
import type { Outcome } from "./outcomes.js";
import { settle } from "./results.js";

export interface Report {
  task: number;
  token: string;
  /** As the claim returned it. A late report finds its effect by this, since its task is gone. */
  effect: number | null;
  outcome: Outcome;
  /** How long it ran. */
  durationMs?: number;
}

/** Safe to apply twice. */
export function report(ctx: RunContext, { task: taskId, token, effect, outcome, durationMs = 0 }: Report): void {
  const task = findTask(ctx, taskId);
  if (task?.kind === "undo") reportUndo(ctx, task, outcome.kind === "failure" ? outcome : null, outcome.partly);
  else if (task?.kind !== "work") reportLate(ctx, effect, token, outcome);
  else if (task.duty === "reconcile") takeVerdict(ctx, task, outcome);
  // Redis has lost the claim of an effect that the task does not know.
  else if ((task.claim ?? token) === token && (effect === null || effect === task.effect)) {
    const at = stepOf(ctx, task);
    if (at && !task.timedOut) spendTime(at, task, durationMs);
    if (at && task.duty === "step") at.pass.ranMs = durationMs;
    settle(ctx, task, token, outcome);
  }
}

/** A repeatable effect that is broken off runs again. If its task has ended meanwhile, it may have outlived an undo. */
export function reportBrokenOff(ctx: RunContext, told: Report): void {
  if (!findTask(ctx, told.task)) report(ctx, told);
}
