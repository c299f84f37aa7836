// An inline step has no job of its own: the job that reached it carries it. If that job cannot, or is lost, the step
// is set down, and is from then on a step like any other.
import type { Host } from "../context.js";
import type { Carrier, Task, WorkTask } from "../run.js";

export function carrierOf(task: Task): Carrier | undefined {
  return task.kind === "work" ? task.carrier : undefined;
}

/** The inline tasks that this very transition has added. Only those are sure to have no job yet. */
export function reachedInline({ run, tasksBefore }: Host): WorkTask[] {
  return run.tasks.filter(
    (task): task is WorkTask => task.kind === "work" && task.inline === true && task.id > tasksBefore,
  );
}

export function carriedBy({ run }: Host, carrier: string): WorkTask[] {
  return run.tasks.filter((task): task is WorkTask => carrierOf(task)?.id === carrier);
}

export function setDown(host: Host, carrier: string): void {
  for (const task of carriedBy(host, carrier)) delete task.carrier;
}
