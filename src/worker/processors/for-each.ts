// The job of an `x-for-each` step: it makes the items, which are its children, sleeps while they run, and joins them.
import { upgradeOrder } from "../../migrations/record.js";
import { droppingCounts, readCounts, syncCounts } from "../../operations/limits/item-counts.js";
import { createItems, type NewItem } from "../../operations/runs/enqueue.js";
import { readItems, updateItem } from "../../operations/runs/items.js";
import { itemsToMake } from "../../operations/runs/retry.js";
import { Refused, update } from "../../operations/runs/update.js";
import { findTask, removeTask, type RunContext } from "../../run/context.js";
import {
  BATCH,
  finishForEach,
  forEachOf,
  haveEnded,
  itemIdOf,
  nextBatch,
  STEP_STOPPED,
  withReused,
  type Made,
} from "../../run/for-each/for-each.js";
import { ItemResults } from "../../run/for-each/item-results.js";
import { stop } from "../../run/lifecycle.js";
import { effects, type List } from "../../run/rollback/effects.js";
import type { ForEachTask, HaltTask } from "../../run/tasks/task.js";
import { itemSemaphoreOf } from "../../run/semaphores.js";
import { taskData, type ActiveJob } from "../../store/job-queue.js";
import type { Commit } from "../../store/run-store.js";
import { chunks, upTo } from "../../util/arrays.js";
import type { WorkerContext } from "../context.js";
import { ancestryOf, endSpans } from "../telemetry/spans.js";

const LOOK_AGAIN_MS = 250;
/** No item can wake a job that pauses, so the list ends up to this much later than its last item. */
const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 30_000;

export async function processForEach(worker: WorkerContext, job: ActiveJob): Promise<void> {
  const { run, task: id } = taskData.parse(job.data);
  const task = await worker.update(run, (ctx) => {
    upgradeOrder(ctx, id);
    return findTask(ctx, id);
  });
  if (task?.kind === "halt") return halt(worker, job, run, task);
  if (task?.kind !== "fan") return;
  try {
    await makeItems(worker, job, run, id);
    await join(worker, job, run, id);
  } catch (error) {
    // An item has changed since it was read, or the lease is lost.
    if (!(error instanceof Refused)) throw error;
    await job.poll(LOOK_AGAIN_MS);
  }
}

async function join(worker: WorkerContext, job: ActiveJob, run: string, id: number): Promise<void> {
  if (await job.waitForChildren()) return;
  const semaphore = itemSemaphoreOf({ run, task: id });
  await syncCounts(worker.store, update, semaphore);
  const [found, { counts: tally, replaced }] = await Promise.all([
    worker.update(run, (ctx) => listOf(ctx, id)),
    readCounts(worker.store, semaphore),
  ]);
  if (!found) return;
  const { step, resumes, stillMs } = found;
  const counts = withReused(tally, step);
  if (!haveEnded(counts, step.created)) {
    // Mostly, all that were running ended just before the next were given their slots.
    if (await job.waitForChildren()) return;
    // An item whose job has gone missing gets another from the sweep or, if it is parked, when it moves on.
    return job.poll(Math.min(FIRST_PAUSE_MS + Math.floor(stillMs / 4), LONGEST_PAUSE_MS));
  }

  const results = new ItemResults(counts);
  for await (const items of readItems(worker.store, [{ run, task: id, count: step.created }, ...resumes], step.created))
    for (const item of items) results.add(item);
  const along = (): Commit => droppingCounts(worker.store, semaphore, replaced);
  await worker.update(run, (ctx) => finishForEach(ctx, id, results), { own: id, along });
}

function listOf(ctx: RunContext, task: number): { step: ForEachTask; resumes: List[]; stillMs: number } | undefined {
  const step = forEachOf(ctx, task);
  const stillMs = ctx.now - ctx.changedAt;
  return step && { step, resumes: effects.get(ctx.cells, step.effect).items?.resumes ?? [], stillMs };
}

async function makeItems(worker: WorkerContext, job: ActiveJob, runId: string, task: number): Promise<void> {
  for (let made: Made = { created: 0, reused: 0 }; ;) {
    const known = made;
    const { batch, ancestry, ctx } = await worker.update(runId, (ctx) => ({
      batch: nextBatch(ctx, task, known),
      ancestry: ancestryOf(ctx, task),
      ctx,
    }));
    endSpans(ancestry);
    if (!batch) return;
    for (const { invocation } of batch.items) invocation.traceParent = ancestry.parent;
    const count = await worker.persist(async (store) =>
      createItems(store, ctx, underLease(job, await itemsToMake(store, ctx, batch))),
    );
    made = { created: batch.from + batch.items.length, reused: batch.items.length - count };
  }
}

/** Once the job has gone to another worker, the list may end without these items. */
function underLease({ lease }: ActiveJob, items: NewItem[]): NewItem[] {
  return items.map(({ along, ...item }) => ({
    ...item,
    along: { guards: [lease.guard, ...(along?.guards ?? [])], writes: along?.writes ?? [] },
  }));
}

async function halt(worker: WorkerContext, job: ActiveJob, runId: string, task: HaltTask): Promise<void> {
  const step = await worker.update(runId, (ctx) => forEachOf(ctx, task.fan));
  if (!step) return;
  if (step.created < step.reserved) return job.poll(LOOK_AGAIN_MS);

  const cancel = (index: number): Promise<unknown> =>
    updateItem(worker, itemIdOf(runId, task.fan, index), (ctx) => stop(ctx, STEP_STOPPED));
  for (const indexes of chunks(upTo(step.created), BATCH)) await Promise.all(indexes.map(cancel));
  await worker.update(runId, (ctx) => removeTask(ctx, task), { own: task.id });
}
