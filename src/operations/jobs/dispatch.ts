// Brings the jobs of a run in line with its record. A run is a job; its steps, nested runs, waits and undos are its children.
import { stepKeyOf } from "../../engine/machine.js";
import { ROOT_FRAME, stepInputs } from "../../engine/state.js";
import { capabilityOf, stepOf, type RunContext } from "../../run/context.js";
import { wakeTimeOf } from "../../run/deadlines.js";
import type { Run } from "../../run/run.js";
import {
  hasJob,
  isJobless,
  isQueued,
  ownerOf,
  type Task,
  type UndoTask,
  type WorkflowTask,
  type WorkTask,
} from "../../run/tasks/task.js";
import { awaitedByItem } from "../../run/semaphores.js";
import { intervalOf } from "../../run/timeouts.js";
import type { JobPlan } from "../../store/job-queue.js";
import { QUEUES, type JobAddress } from "../../store/keys.js";
import { readHead } from "../../store/record/read.js";
import type { RunStore } from "../../store/run-store.js";

/** Set while a run is in its time slice: its next step on this queue then goes to the front. */
export interface TimeSlice {
  queue: string;
  since: number;
}

type Before = { tasks: Task[]; status: string | null };

/** What a change means for a run's jobs. */
export interface JobChanges {
  /** That of the next step in a time slice, which the commit itself adds. */
  atOnce?: JobPlan;
  added: Task[];
  /** An item's turn has come, so its own job goes before those that are `added`. */
  lacksParent?: boolean;
  retired: JobAddress[];
}

export function jobsFor(ctx: RunContext, before: Before, own?: number, slice?: TimeSlice): JobChanges {
  const hadJob = ({ id }: Task): boolean => before.tasks.some((was) => was.id === id && hasJob(was));
  const added = ctx.run.tasks.filter((task) => hasJob(task) && !hadJob(task));
  const retired = retiredJobs(ctx.run, before, own);
  const [only, another] = added;
  const ending = before.tasks.find((task) => task.id === own && !ownerOf(task));
  const isSibling = only && ending && !another && only.frames.at(-1)?.id === ending.frames.at(-1)?.id;
  // An inline step that is given a job may have one already, from a repair.
  if (isSibling && slice && isNextIn(slice, only) && only.id > ctx.tasksBefore)
    return { atOnce: taskJob(ctx, only, slice.since), added: [], retired };
  return { added, retired, lacksParent: added.length > 0 && before.tasks.some(isJobless) };
}

function isNextIn(slice: TimeSlice, task: Task): boolean {
  return isQueued(task) && task.kind !== "undo" && queueOf(task) === slice.queue;
}

/** After a commit, which stands whatever happens here: the run's own job, or else the sweep, adds what is missing. */
export async function dispatch(
  store: RunStore,
  ctx: RunContext,
  { added, retired, lacksParent }: JobChanges,
  slice?: TimeSlice,
): Promise<void> {
  try {
    if (lacksParent) await addJob(store, runJob(ctx));
    // Add before removing, or the parent would wake for nothing.
    if (added.length > 0) await addTaskJobs(store, ctx, added, slice);
    await Promise.all(retired.map((job) => store.jobs.remove(job)));
  } catch (error) {
    store.warn(error);
  }
}

/**
 * A task may have come and gone while this process stood still. Its job would find that out when it is delivered,
 * but a delayed one could sleep for a year first, so the record is read again for those.
 */
export async function addTaskJobs(store: RunStore, ctx: RunContext, tasks: Task[], slice?: TimeSlice): Promise<void> {
  // Only one, into the slot that the ending job frees. Any more, and the queue would become a stack.
  const next = slice && tasks.find((task) => isNextIn(slice, task));
  const plans = tasks.map((task) => taskJob(ctx, task, task === next ? slice?.since : undefined));
  await Promise.all(plans.map((plan) => addJob(store, plan)));
  const delayed = plans.filter(({ delayMs }) => delayMs > 0);
  if (delayed.length === 0) return;
  const run = await readHead(store, ctx.run.id);
  const wanted = new Set(run?.tasks.map(({ id }) => jobIdOf(run.id, id)));
  await Promise.all(delayed.filter(({ id }) => !wanted.has(id)).map((plan) => store.jobs.remove(plan)));
}

/** Adds the jobs above it too, if they are missing. */
export async function addJob(store: RunStore, job: JobPlan): Promise<void> {
  if ((await store.jobs.add(job)) || !job.parent) return;
  await addJob(store, job.parent);
  // If the parent has gone again, it found nothing left to wait for.
  await store.jobs.add(job);
}

function jobIdOf(runId: string, task: number): string {
  return `${runId}-t${task}`;
}

/** Those that are due, and that no worker has taken. The record does not say so, to save each step a commit. */
export async function queuedTasks(store: RunStore, run: Run): Promise<(WorkTask | UndoTask | WorkflowTask)[]> {
  const due = run.tasks.filter(isQueued).filter((task) => {
    if (task.unserved) return false;
    return task.kind === "undo" ? task.notBefore <= store.clock.now() : !("claim" in task) && !ownerOf(task);
  });
  const leases = await Promise.all(
    due.map((task) => store.jobs.leaseOf({ queue: queueOf(task), id: jobIdOf(run.id, task.id) })),
  );
  return due.filter((_, at) => leases[at] === null);
}

export function delayUntil(time: number | null, now: number): number {
  return Math.max(0, (time ?? Infinity) - now);
}

/** It has no delay, which BullMQ would count on the producer's clock. The worker postpones a run that is not due. */
export function runJob({
  run: { id, agent, engine, item, endedAt, priority = "normal" },
}: Pick<RunContext, "run">): JobPlan {
  const name = agent ?? engine.workflow;
  const data = item && endedAt === null && { run: item.run, task: item.task };
  const parent = data
    ? { queue: QUEUES.forEach, id: jobIdOf(data.run, data.task), name, data, delayMs: 0, parent: null }
    : null;
  return { queue: QUEUES.runs, id, name, data: { run: id, frame: ROOT_FRAME }, delayMs: 0, parent, priority };
}

function queueOf(task: Task): string {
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

function taskJob(ctx: RunContext, task: Task, since?: number): JobPlan {
  const run = ctx.run.id;
  const parent = task.frames.reduce((parent, { id: frame, workflow: name }): JobPlan => {
    return { queue: QUEUES.nested, id: `${run}-f${frame}`, name, data: { run, frame }, delayMs: 0, parent };
  }, runJob(ctx));
  const job = {
    queue: queueOf(task),
    id: jobIdOf(run, task.id),
    name: nameOf(ctx, task),
    delayMs: delayOf(ctx, task),
    parent,
  };
  if (!isQueued(task)) return { data: { run, task: task.id }, ...job };
  const { priority, engine } = ctx.run;
  const at = stepOf(ctx, task);
  const reads = at && [stepInputs.key(stepKeyOf(at))];
  const data = {
    run,
    task: task.id,
    reads,
    frame: task.kind === "workflow" ? task.frame : undefined,
    since,
    workflow: engine.workflow,
    capability: capabilityOf(ctx, task),
    priority,
  };
  return { data, priority: since === undefined ? (priority ?? "normal") : undefined, ...job };
}

/** The jobs that a transition has left with nothing to deliver, other than the one that made it. */
export function retiredJobs(run: Run, before: Before, own?: number): JobAddress[] {
  // Removing the job of an `x-for-each` would take its items' jobs with it.
  const gone = before.tasks.filter(
    (was) => was.id !== own && was.kind !== "fan" && hasJob(was) && !run.tasks.some(({ id }) => id === was.id),
  );
  const neverStarted = before.status === "pending" && run.endedAt !== null && run.startedAt === null;
  return [
    ...gone.map((task) => ({ queue: queueOf(task), id: jobIdOf(run.id, task.id) })),
    ...(neverStarted ? [{ queue: QUEUES.runs, id: run.id }] : []),
  ];
}
