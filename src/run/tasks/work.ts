import type { At } from "../../engine/machine.js";
import type { Frame } from "../../engine/state.js";
import { DEFAULT_QUEUE } from "../catalog.js";
import { earliest, newTask, taskFor, type RunContext } from "../context.js";
import type { Duty, WorkTask } from "./task.js";
import { timeLeftFor } from "../timeouts.js";
/** Adds a task that a worker has to execute. */
export function addWork(
  ctx: RunContext,
  at: At,
  duty: Duty,
  { queue, inline }: { queue: string; inline?: boolean },
): WorkTask {
  const timeLeft = timeLeftFor(at);
  const deadline = earliest(timeLeft?.[at.pass.trail] === undefined ? at.pass.deadline : null, ctx.run.deadline);
  const { id, step, frames, action, dueAt } = taskFor(ctx, at);
  const task: WorkTask = { kind: "work", id, step, frames, action, dueAt, duty, queue, deadline, timeLeft };
  if (inline) task.inline = true;
  ctx.run.tasks.push(task);
  return task;
}

export function addWorkflowTask(ctx: RunContext, frame: Frame): void {
  const queue = ctx.machine.planOf(frame).workflow.code?.queue ?? DEFAULT_QUEUE;
  ctx.run.tasks.push({ kind: "workflow", ...newTask(ctx, frame.workflow, frame), frame: frame.id, queue });
}
