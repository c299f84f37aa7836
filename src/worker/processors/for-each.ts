// The job of an `x-for-each` step: it makes the items, which are its children, sleeps while they run, and joins them.
import type { Job } from "bullmq";
import { fanOf, haveEnded, itemIdOf, joinFan, nextBatch, STEP_STOPPED } from "../../run/for-each/for-each.js";
import { ItemResults } from "../../run/for-each/item-results.js";
import { stop } from "../../run/lifecycle.js";
import type { HaltTask } from "../../run/run.js";
import { fanLineOf } from "../../run/semaphores.js";
import { findTask, removeTask } from "../../run/tasks/tasks.js";
import { taskData } from "../../store/jobs/plans.js";
import { droppingTally, readTally, syncTally } from "../../store/limits/item-counts.js";
import type { Along } from "../../store/redis/store.js";
import { createItems } from "../../store/runs/enqueue.js";
import { readItems } from "../../store/runs/lists.js";
import type { Station } from "../context.js";
import { putOff, waitForChildren } from "../parking.js";
import { ancestryOf } from "../telemetry/spans.js";

const BATCH = 100;
const LOOK_AGAIN_MS = 250;

export async function processFan(station: Station, job: Job): Promise<void> {
  const { run, task: id } = taskData.parse(job.data);
  const task = await station.change(run, (host) => findTask(host, id));
  if (task?.kind === "halt") return halt(station, job, run, task);
  if (task?.kind !== "fan") return;

  await makeItems(station, run, id);
  await waitForChildren(job);
  const line = fanLineOf({ run, task: id });
  await syncTally(station.store, line);
  const [fan, tally] = await Promise.all([
    station.change(run, (host) => fanOf(host, id)),
    readTally(station.store, line),
  ]);
  if (!fan) return;
  // Items whose jobs have gone missing are found by the sweep.
  if (!haveEnded(tally, fan.created)) return putOff(job, LOOK_AGAIN_MS);

  const results = new ItemResults(tally);
  for await (const items of readItems(station.store, [...batchesOf(run, id, fan.created)].flat()))
    for (const item of items) results.add(item);
  const along = (): Along => droppingTally(station.store.keys, line);
  await station.change(run, (host) => joinFan(host, id, results), { own: id, along });
}

async function makeItems(station: Station, runId: string, task: number): Promise<void> {
  for (let created = 0; ;) {
    const known = created;
    const { batch, ancestry, host } = await station.change(runId, (host) => ({
      batch: nextBatch(host, task, known, BATCH),
      ancestry: ancestryOf(host, task),
      host,
    }));
    for (const span of ancestry.opened) span.end();
    if (!batch) return;
    for (const { invocation } of batch.items) invocation.traceParent = ancestry.parent;
    await station.persist((store) => createItems(store, host, batch.items));
    created = batch.from + batch.items.length;
  }
}

function* batchesOf(runId: string, task: number, count: number): Generator<string[]> {
  for (let from = 0; from < count; from += BATCH) {
    yield Array.from({ length: Math.min(BATCH, count - from) }, (_, offset) => itemIdOf(runId, task, from + offset));
  }
}

async function halt(station: Station, job: Job, runId: string, task: HaltTask): Promise<void> {
  const fan = await station.change(runId, (host) => fanOf(host, task.fan));
  if (!fan) return;
  if (fan.created < fan.reserved) return putOff(job, LOOK_AGAIN_MS);

  for (const ids of batchesOf(runId, task.fan, fan.created)) {
    await Promise.all(ids.map((id) => station.change(id, (host) => stop(host, STEP_STOPPED))));
  }
  await station.change(runId, (host) => removeTask(host, task), { own: task.id });
}
