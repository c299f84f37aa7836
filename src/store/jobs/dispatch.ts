// Brings a run's jobs in line with its record.
import type { RunContext } from "../../run/context.js";
import type { LockHolder, Task } from "../../run/run.js";
import { ownerOf, disown } from "../../run/tasks/inline.js";
import type { RunStore } from "../run-store.js";
import type { Options } from "../runs/update.js";
import { readHead } from "../runs/view.js";
import type { Before } from "../runs/writes.js";
import { jobIdOf, QUEUES, retiredJobs, runJob, taskJob } from "./plans.js";

/** After a commit, which stands whatever happens here: the run's own job, or else the sweep, adds what is missing. */
export async function dispatch(
  store: RunStore,
  ctx: RunContext,
  before: Before,
  options: Options<never>,
): Promise<void> {
  const hadJob = ({ id }: Task): boolean => before.tasks.some((was) => was.id === id && !ownerOf(was));
  const added = ctx.run.tasks.filter((task) => !ownerOf(task) && !hadJob(task));
  try {
    // Add before removing, or the parent would wake for nothing.
    if (added.length > 0) await addJobs(store, ctx, added, options.turn);
    const retired = retiredJobs(ctx.run, before, options.own);
    if (retired.length > 0) await Promise.all(retired.map((job) => store.jobs.remove(job)));
  } catch (error) {
    store.warn(error);
  }
}

/**
 * A task may have come and gone while this process stood still. Its job would find that out when it is delivered,
 * but a delayed one could sleep for a year first, so the record is read again for those.
 */
async function addJobs(store: RunStore, ctx: RunContext, tasks: Task[], turn?: Options["turn"]): Promise<void> {
  // Only into the place that the ending job frees. Any more, and the queue would become a stack.
  const next = turn && tasks.find((task) => task.kind === "work" && QUEUES.steps(task.queue) === turn.queue);
  const plans = tasks.map((task) => taskJob(ctx, task, task === next ? turn?.since : undefined));
  await Promise.all(plans.map((plan) => store.jobs.add(plan)));
  const delayed = plans.filter(({ delayMs }) => delayMs > 0);
  if (delayed.length === 0) return;
  const run = await readHead(store, ctx.run.id);
  const wanted = new Set(run?.tasks.map(({ id }) => jobIdOf(run.id, id)));
  await Promise.all(delayed.filter(({ id }) => !wanted.has(id)).map((plan) => store.jobs.remove(plan)));
}

/**
 * Adds whichever jobs of these tasks are missing. An inline step whose carrier is lost gets one of its own.
 * @param own The delivery that asks, which carries nothing at the moment.
 */
export async function restoreJobs(store: RunStore, ctx: RunContext, tasks: Task[], own?: LockHolder): Promise<void> {
  await addJobs(
    store,
    ctx,
    tasks.filter((task) => !ownerOf(task)),
  );
  for (const carrier of tasks.flatMap((task) => ownerOf(task) ?? [])) {
    const isOwn = carrier.address === own?.address && carrier.lock === own.lock;
    if (!isOwn && (await store.jobs.isHeldBy(carrier))) continue;
    await store.records.change(ctx.run.id, (latest) => disown(latest, carrier.id));
  }
}

/** The same for all the jobs of a run. */
export async function repair(store: RunStore, runId: string): Promise<RunContext> {
  const ctx = await store.records.change(runId, (ctx) => ctx);
  const { run } = ctx;
  if (run.status === "pending" || (run.item && run.endedAt === null)) await store.jobs.add(runJob(ctx));
  await restoreJobs(store, ctx, run.tasks);
  return ctx;
}
