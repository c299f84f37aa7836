// The job of an `x-for-each` step: it makes the items, which are its children, sleeps while they run, and joins them.
import type { Job } from "bullmq";
import { forEachOf, haveEnded, itemIdOf, finishForEach, nextBatch, STEP_STOPPED } from "../../run/for-each/for-each.js";
import { ItemResults } from "../../run/for-each/item-results.js";
import { stop } from "../../run/lifecycle.js";
import type { HaltTask } from "../../run/run.js";
import { itemSemaphoreOf } from "../../run/semaphores.js";
import { findTask, removeTask } from "../../run/tasks/tasks.js";
import { taskData } from "../../store/jobs/plans.js";
import { droppingTally, readTally, syncTally } from "../../store/limits/item-counts.js";
import type { Along } from "../../store/redis/store.js";
import { createItems } from "../../store/runs/enqueue.js";
import { readItems } from "../../store/runs/lists.js";
import type { WorkerContext } from "../context.js";
import { putOff, waitForChildren } from "../parking.js";
import { ancestryOf } from "../telemetry/spans.js";

const BATCH = 100;
const LOOK_AGAIN_MS = 250;

export async function processFan(worker: WorkerContext, job: Job): Promise<void> {
  const { run, task: id } = taskData.parse(job.data);
  const task = await worker.change(run, (ctx) => findTask(ctx, id));
  if (task?.kind === "halt") return halt(worker, job, run, task);
  if (task?.kind !== "fan") return;

  await makeItems(worker, run, id);
  await waitForChildren(job);
  const line = itemSemaphoreOf({ run, task: id });
  await syncTally(worker.store, line);
  const [fan, tally] = await Promise.all([
    worker.change(run, (ctx) => forEachOf(ctx, id)),
    readTally(worker.store, line),
  ]);
  if (!fan) return;
  // Items whose jobs have gone missing are found by the sweep.
  if (!haveEnded(tally, fan.created)) return putOff(job, LOOK_AGAIN_MS);

  const results = new ItemResults(tally);
  for await (const items of readItems(worker.store, [...batchesOf(run, id, fan.created)].flat()))
    for (const item of items) results.add(item);
  const along = (): Along => droppingTally(worker.store.keys, line);
  await worker.change(run, (ctx) => finishForEach(ctx, id, results), { own: id, along });
}

async function makeItems(worker: WorkerContext, runId: string, task: number): Promise<void> {
  for (let created = 0; ;) {
    const known = created;
    const { batch, ancestry, ctx } = await worker.change(runId, (ctx) => ({
      batch: nextBatch(ctx, task, known, BATCH),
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

async function halt(worker: WorkerContext, job: Job, runId: string, task: HaltTask): Promise<void> {
  const fan = await worker.change(runId, (ctx) => forEachOf(ctx, task.fan));
  if (!fan) return;
  if (fan.created < fan.reserved) return putOff(job, LOOK_AGAIN_MS);

  for (const ids of batchesOf(runId, task.fan, fan.created)) {
    await Promise.all(ids.map((id) => worker.change(id, (ctx) => stop(ctx, STEP_STOPPED))));
  }
  await worker.change(runId, (ctx) => removeTask(ctx, task), { own: task.id });
}
