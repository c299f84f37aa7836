import type { At } from "../../engine/machine.js";
import type { Frame } from "../../engine/state.js";
import type { RunContext } from "../context.js";
import type { Task } from "../run.js";

type Placed = Pick<Task, "id" | "step" | "frames" | "action" | "dueAt">;

/** The members that every task has. `frame` is absent for one that belongs to the run as a whole. */
export function newTask({ run, machine }: RunContext, step: string, frame?: Frame): Placed {
  const frames = [];
  for (let above = frame; above && above.parent !== null; above = machine.frame(above.parent)) {
    frames.unshift({ id: above.id, workflow: above.workflow });
  }
  return { id: ++run.counts.tasks, step, frames, action: null, dueAt: null };
}

/** A task that answers the action which the step is waiting for. */
export function taskFor(ctx: RunContext, { step, frame, pass }: At): Placed {
  return { ...newTask(ctx, step.storeAs, frame), action: pass.pending?.id ?? null };
}

export function removeTask({ run }: RunContext, task: Task): void {
  run.tasks = run.tasks.filter(({ id }) => id !== task.id);
}

export function findTask({ run }: RunContext, id: number): Task | undefined {
  return run.tasks.find((task) => task.id === id);
}

/** The step that waits for the task, unless it has moved on. */
export function stepOf({ machine }: RunContext, { action }: Pick<Task, "action">): At | undefined {
  return action === null ? undefined : machine.awaiting(action);
}

export function earliest(...times: (number | null)[]): number | null {
  const time = times.reduce<number>((least, time) => Math.min(least, time ?? Infinity), Infinity);
  return time === Infinity ? null : time;
}
