// The job of an `x-for-each` step: it makes the items, which are its children, sleeps while they run, and joins them.
import type { Job } from "bullmq";
import { outputsOf } from "../engine/scope.js";
import { ROOT_FRAME } from "../engine/state.js";
import { summaryOf } from "../host/documents.js";
import { fanOf, itemIdOf, joinFan, nextBatch, STEP_STOPPED, type Joined, type Tally } from "../host/fans.js";
import type { Host } from "../host/host.js";
import { stop } from "../host/lifecycle.js";
import { fanLineOf } from "../host/places.js";
import type { FanTask, HaltTask } from "../host/run.js";
import { findTask } from "../host/tasks.js";
import type { Json } from "../language/json.js";
import type { Along } from "../store/commit.js";
import { createItems } from "../store/enqueue.js";
import { taskData } from "../store/job-shape.js";
import { readItems } from "../store/lists.js";
import { readTally, syncTally } from "../store/tallies.js";
import { maxValueBytes, toJson } from "../values.js";
import { putOff, waitForChildren } from "./parking.js";
import { ancestryOf } from "./spans.js";
import type { Station } from "./station.js";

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
  if (tally.completed + tally.failed + tally.cancelled < fan.created) return putOff(job, LOOK_AGAIN_MS);

  const joined = await gather(station, run, fan, tally);
  const { keys } = station.store;
  const along = (): Along => ({ guards: [], commands: [["DEL", keys.tally(line), keys.holders(line)]] });
  await station.change(run, (host) => joinFan(host, id, joined, maxValueBytes()), { own: id, along });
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

async function gather({ store }: Station, runId: string, fan: FanTask, tally: Tally): Promise<Joined> {
  const joined: Joined = { tally, items: [], firstFailure: null };
  let bytes = 0;
  for await (const hosts of readItems(store, [...batchesOf(runId, fan.id, fan.created)].flat())) {
    for (const host of hosts) {
      const { id, item, error, status } = host.run;
      // An item that was cancelled because another had failed is no cause.
      const isCause = status !== "completed" && (status !== "cancelled" || tally.failed === 0);
      const replan = {
        code: "R402",
        message: `it ended ${status}`,
        reason: status,
        workflow: host.run.engine.workflow,
        step: null,
        storeAs: null,
      };
      if (isCause) joined.firstFailure ??= { index: item?.index ?? 0, runId: id, error: error ?? replan };
      if (!joined.items) continue;
      const outcome = outcomeOf(host);
      bytes += Buffer.byteLength(JSON.stringify(outcome));
      if (bytes > maxValueBytes()) joined.items = null;
      else joined.items.push(outcome);
    }
  }
  return joined;
}

function outcomeOf({ run, cells, edition }: Host): Json {
  const { status, error } = summaryOf(run);
  const result = Object.fromEntries(outputsOf(cells, edition.program.get(run.engine.workflow), ROOT_FRAME));
  return { status, result, error: toJson(error, "error", Infinity) };
}

async function halt(station: Station, job: Job, runId: string, { id: own, fan: fanId }: HaltTask): Promise<void> {
  const fan = await station.change(runId, (host) => fanOf(host, fanId));
  if (!fan) return;
  if (fan.created < fan.reserved) return putOff(job, LOOK_AGAIN_MS);

  for (const ids of batchesOf(runId, fanId, fan.created)) {
    await Promise.all(ids.map((id) => station.change(id, (host) => stop(host, STEP_STOPPED))));
  }
  await station.change(runId, ({ run }) => (run.tasks = run.tasks.filter(({ id }) => id !== own)), { own });
}
