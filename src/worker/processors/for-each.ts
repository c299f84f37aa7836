// The job of an `x-for-each` step: it makes the items, which are its children, sleeps while they run, and joins them.
import { findTask, removeTask } from "../../run/context.js";
import {
  BATCH,
  finishForEach,
  forEachOf,
  haveEnded,
  itemIdOf,
  nextBatch,
  STEP_STOPPED,
} from "../../run/for-each/for-each.js";
import { ItemResults } from "../../run/for-each/item-results.js";
import { stop } from "../../run/lifecycle.js";
import type { HaltTask } from "../../run/run.js";
import { itemSemaphoreOf } from "../../run/semaphores.js";
import { taskData, type ActiveJob } from "../../store/jobs/queue.js";
import { droppingCounts, readCounts, syncCounts } from "../../store/limits/item-counts.js";
import type { Commit } from "../../store/run-store.js";
import { createItems } from "../../store/runs/enqueue.js";
import { readItems } from "../../store/runs/lists.js";
import { update } from "../../store/runs/update.js";
import type { WorkerContext } from "../context.js";
import { ancestryOf } from "../telemetry/spans.js";

const LOOK_AGAIN_MS = 250;

export async function processForEach(worker: WorkerContext, job: ActiveJob): Promise<void> {
  const { run, task: id } = taskData.parse(job.data);
  const task = await worker.update(run, (ctx) => findTask(ctx, id));
  if (task?.kind === "halt") return halt(worker, job, run, task);
  if (task?.kind !== "fan") return;

  await makeItems(worker, run, id);
  if (await job.waitForChildren()) return;
  const semaphore = itemSemaphoreOf({ run, task: id });
  await syncCounts(worker.store, update, semaphore);
  const [step, counts] = await Promise.all([
    worker.update(run, (ctx) => forEachOf(ctx, id)),
    readCounts(worker.store, semaphore),
  ]);
  if (!step) return;
  // Items whose jobs have gone missing are found by the sweep.
  if (!haveEnded(counts, step.created)) return job.poll(LOOK_AGAIN_MS);

  const results = new ItemResults(counts);
  for await (const items of readItems(worker.store, [...batchesOf(run, id, step.created)].flat()))
    for (const item of items) results.add(item);
  const along = (): Commit => droppingCounts(worker.store.keys, semaphore);
  await worker.update(run, (ctx) => finishForEach(ctx, id, results), { own: id, along });
}

async function makeItems(worker: WorkerContext, runId: string, task: number): Promise<void> {
  for (let created = 0; ;) {
    const known = created;
    const { batch, ancestry, ctx } = await worker.update(runId, (ctx) => ({
      batch: nextBatch(ctx, task, known),
      ancestry: ancestryOf(ctx, task),
      ctx,
    }));
    for (const span of ancestry.opened) span.end();
    if (!batch) return;
    for (const { invocation } of batch.items) invocation.traceParent = ancestry.parent;
    await worker.persist((store) => createItems(store, ctx, batch.items));
    created = batch.from + batch.items.length;
  }
}

function* batchesOf(runId: string, task: number, count: number): Generator<string[]> {
  for (let from = 0; from < count; from += BATCH) {
    yield Array.from({ length: Math.min(BATCH, count - from) }, (_, offset) => itemIdOf(runId, task, from + offset));
  }
}

async function halt(worker: WorkerContext, job: ActiveJob, runId: string, task: HaltTask): Promise<void> {
  const step = await worker.update(runId, (ctx) => forEachOf(ctx, task.fan));
  if (!step) return;
  if (step.created < step.reserved) return job.poll(LOOK_AGAIN_MS);

  for (const ids of batchesOf(runId, task.fan, step.created)) {
    await Promise.all(ids.map((id) => worker.update(id, (ctx) => stop(ctx, STEP_STOPPED))));
  }
  await worker.update(runId, (ctx) => removeTask(ctx, task), { own: task.id });
}
