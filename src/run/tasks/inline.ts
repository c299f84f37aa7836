// An inline step has no job of its own: the job that reached it carries it. If that job cannot, or is lost, the step
// is set down, and is from then on a step like any other.
import type { RunContext } from "../context.js";
import type { InlineOwner, Task, WorkTask } from "../run.js";

export function ownerOf(task: Task): InlineOwner | undefined {
  return task.kind === "work" ? task.carrier : undefined;
}

/** The inline tasks that this very transition has added. Only those are sure to have no job yet. */
export function reachedInline({ run, tasksBefore }: RunContext): WorkTask[] {
  return run.tasks.filter(
    (task): task is WorkTask => task.kind === "work" && task.inline === true && task.id > tasksBefore,
  );
}

export function ownedBy({ run }: RunContext, carrier: string): WorkTask[] {
  return run.tasks.filter((task): task is WorkTask => ownerOf(task)?.id === carrier);
}

export function disown(ctx: RunContext, carrier: string): void {
  for (const task of ownedBy(ctx, carrier)) delete task.carrier;
}
