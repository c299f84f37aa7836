// Brings the jobs of a run in line with its record. A run is a job; its steps, nested runs, waits and undos are its children.
import { stepKeyOf } from "../../engine/machine.js";
import { ROOT_FRAME, stepInputs } from "../../engine/state.js";
import { capabilityOf, stepOf, type RunContext } from "../../run/context.js";
import { wakeTimeOf } from "../../run/deadlines.js";
import { cellsOfNextUndo, cellsOfUndo } from "../../run/rollback/effects.js";
import type { Run } from "../../run/run.js";
import {
  hasJob,
  isQueued,
  ownerOf,
  type Task,
  type UndoTask,
  type WorkflowTask,
  type WorkTask,
} from "../../run/tasks/task.js";
import { awaitedByItem } from "../../run/semaphores.js";
import { intervalOf } from "../../run/timeouts.js";
import type { ActiveJob, JobChanges, JobPlan } from "../../store/job-queue.js";
import { QUEUES, type JobAddress } from "../../store/keys.js";
import type { RunStore } from "../../store/run-store.js";

/** What a worker that moves a run on has to say about its jobs. */
export interface Handover {
  /** The job of the next step, which the worker takes in the same commit. */
  eager?: JobPlan | undefined;
  /** Those that it has no more use for. */
  left: ActiveJob[];
  /** Set while the run is in its time slice: its next step on this queue then goes to the front. */
  timeSlice?: { queue: string; since: number } | undefined;
}

export interface Dispatch {
  /** The task whose job is making the change. */
  own?: number | undefined;
  /** Is asked when the change has been made. */
  handover?: (ctx: RunContext) => Handover;
  /** Every job that the run has lost is added again. */
  restores?: boolean;
}

type Before = { tasks: Task[]; status: string | null };

/** What a change means for a run's jobs, if anything. */
export function jobsFor(
  ctx: RunContext,
  before: Before,
  { own, handover, restores }: Dispatch,
): JobChanges | undefined {
  const { run } = ctx;
  const { eager, left = [], timeSlice } = handover?.(ctx) ?? {};
  const { gone, fresh } = changesIn(before.tasks, run.tasks);
  const tasks = (restores ? run.tasks : fresh).filter(hasJob);
  // Only one, into the slot that the ending job frees. Any more, and the queue would become a stack.
  const next = eager ? undefined : tasks.find((task) => task.kind !== "undo" && queueOf(task) === timeSlice?.queue);
  const added = tasks.map((task) =>
    jobIdOf(ctx.run.id, task.id) === eager?.id
      ? eager
      : taskJob(ctx, task, task === next ? timeSlice?.since : undefined),
  );
  if (run.status === "pending" && !run.item && (restores || !before.status)) added.push(runJob(ctx));

  // Children first.
  const done: JobAddress[] = left.filter(({ queue }) => queue !== QUEUES.runs);
  for (const task of gone) if (task.id !== own && hasJob(task)) done.push(addressOfTask(run.id, task));
  for (const frame of framesLeft(gone, run.tasks)) done.push(addressOfFrame(run.id, frame));
  const wasOpen = gone.length > 0 || (before.status === "pending" && run.status !== "pending");
  if (wasOpen && needsNoJob(run)) done.push({ queue: QUEUES.runs, id: run.id });
  return added.length + left.length + done.length > 0 ? { added, left, done } : undefined;
}

/** `fresh` had no job before. */
function changesIn(before: Task[], after: Task[]): { gone: Task[]; fresh: Task[] } {
  const gone = new Map<number, Task>();
  for (const task of before) gone.set(task.id, task);
  const fresh = after.filter(({ id }) => {
    const was = gone.get(id);
    gone.delete(id);
    return !was || !hasJob(was);
  });
  return { gone: [...gone.values()], fresh };
}

/** The nested runs that have no task any more, innermost first. */
function framesLeft(gone: Task[], open: Task[]): number[] {
  if (gone.every(({ frames }) => frames.length === 0)) return [];
  const left = new Set(gone.flatMap(({ frames }) => frames.map(({ id }) => id)));
  for (const task of open) for (const { id } of task.frames) left.delete(id);
  return [...left].sort((a, b) => b - a);
}

function addressOfTask(runId: string, task: Task): JobAddress {
  return { queue: queueOf(task), id: jobIdOf(runId, task.id) };
}

function addressOfFrame(runId: string, frame: number): JobAddress {
  return { queue: QUEUES.nested, id: `${runId}-f${frame}` };
}

export function needsNoJob({ tasks, status }: Run): boolean {
  return tasks.length === 0 && status !== "pending";
}

export function jobIdOf(runId: string, task: number): string {
  return `${runId}-t${task}`;
}

/** Those that are due, and that no worker has taken. The record does not say so, to save each step a commit. */
export async function queuedTasks(store: RunStore, run: Run): Promise<(WorkTask | UndoTask | WorkflowTask)[]> {
  const due = run.tasks.filter(isQueued).filter((task) => {
    if (task.unserved) return false;
    return task.kind === "undo" ? task.notBefore <= store.clock.now() : !("claim" in task) && !ownerOf(task);
  });
  const leases = await Promise.all(due.map((task) => store.jobs.leaseOf(addressOfTask(run.id, task))));
  return due.filter((_, at) => leases[at] === null);
}

export function delayUntil(time: number | null, now: number): number {
  return Math.max(0, (time ?? Infinity) - now);
}

/** It has no delay, which BullMQ would count on the producer's clock. The worker postpones a run that is not due. */
function runJob({ run: { id, agent, engine, item, endedAt, priority = "normal" } }: Pick<RunContext, "run">): JobPlan {
  const name = agent ?? engine.workflow;
  const data = item && endedAt === null && { run: item.run, task: item.task };
  const parent = data
    ? { queue: QUEUES.forEach, id: jobIdOf(data.run, data.task), name, data, delayMs: 0, parent: null }
    : null;
  return { queue: QUEUES.runs, id, name, data: { run: id, frame: ROOT_FRAME }, delayMs: 0, parent, priority };
}

export function queueOf(task: Task): string {
  if (task.kind === "work" || task.kind === "workflow") return QUEUES.steps(task.queue);
  if (task.kind === "undo") return QUEUES.rollbacks(task.queue);
  if (task.kind === "fan" || task.kind === "halt") return QUEUES.forEach;
  return task.kind === "approval" ? QUEUES.approvals : QUEUES.waits;
}

function delayOf(ctx: RunContext, task: Task): number {
  // A wait's first delivery looks for events that came before it.
  if (["work", "workflow", "event", "fan", "halt"].includes(task.kind)) return 0;
  if (task.kind === "timer") return intervalOf(task);
  // That of an item's wait for a slot looks for a deadlock.
  if (task.kind === "place" && awaitedByItem(ctx.run).some(({ id }) => id === task.id)) return 0;
  return delayUntil(task.kind === "undo" ? task.notBefore : wakeTimeOf(ctx, task), ctx.now);
}

/** BullMQ's events outlive the run, and the name that a function gives its step may hold a user's value. */
function nameOf(ctx: RunContext, task: Task): string {
  if (task.kind === "undo") return task.capability ?? task.kind;
  const workflow = task.frames.at(-1)?.workflow ?? ctx.run.engine.workflow;
  if (task.kind === "workflow" || !ctx.machine.program.find(workflow)?.workflow.code) return task.step;
  return stepOf(ctx, task)?.step.capability ?? task.kind;
}

function readsOf(ctx: RunContext, task: Task): string[] | undefined {
  if (task.kind !== "undo") {
    const at = stepOf(ctx, task);
    return at && [stepInputs.key(stepKeyOf(at))];
  }
  // Its report picks the next.
  return [...new Set([...cellsOfUndo(task.effect), ...cellsOfNextUndo(ctx.run, task.effect)])];
}

export function taskJob(ctx: RunContext, task: Task, since?: number): JobPlan {
  const run = ctx.run.id;
  let parent = runJob(ctx);
  for (const { id: frame, workflow: name } of task.frames)
    parent = { name, data: { run, frame }, delayMs: 0, parent, ...addressOfFrame(run, frame) };
  const { queue, id } = addressOfTask(run, task);
  const [name, delayMs] = [nameOf(ctx, task), delayOf(ctx, task)];
  if (!isQueued(task)) return { queue, id, name, data: { run, task: task.id }, delayMs, parent };
  const { priority, engine } = ctx.run;
  const data = {
    run,
    task: task.id,
    reads: readsOf(ctx, task),
    frame: task.kind === "workflow" ? task.frame : undefined,
    since,
    workflow: engine.workflow,
    capability: capabilityOf(ctx, task),
    priority,
  };
  return { queue, id, name, data, delayMs, parent, priority: since === undefined ? (priority ?? "normal") : undefined };
}

export async function endJob(store: RunStore, job: ActiveJob): Promise<void> {
  await store.commit({ guards: [job.lease.guard], writes: [], jobs: { left: [job], done: [job] } });
}
