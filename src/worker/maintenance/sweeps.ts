// Catches what no job will: deadlines, missing jobs, leftover jobs, old runs. Each sweep does a bounded amount at a time.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { unlessGone } from "../../errors.js";
import { migrate } from "../../migrations/indexes.js";
import { HEARTBEAT_MS } from "../../operations/admin/presence.js";
import { repair } from "../../operations/jobs/repair.js";
import { breakDeadlock } from "../../operations/limits/deadlocks.js";
import { syncCounts } from "../../operations/limits/item-counts.js";
import { grantSlots } from "../../operations/limits/semaphores.js";
import { trySuspended } from "../../operations/runs/resume.js";
import { expireRun } from "../../operations/runs/retention.js";
import { update } from "../../operations/runs/update.js";
import { FIRST_CHECK_MS } from "../../operations/runs/writes.js";
import { markUnserved } from "../../run/tasks/claims.js";
import { parseAddress } from "../../store/keys.js";
import { assignRetention, deleteUnusedCatalogs, trimFeed, trimStamps } from "../../operations/admin/trimming.js";
import type { RunStore } from "../../store/run-store.js";
import type { WorkerContext } from "../context.js";
import { RANK_EVERY_MS, type Scheduler } from "../fairness.js";
import { syncTriggers } from "../processors/schedule.js";
import type { Presence } from "./presence.js";

const LONGEST_UNCHECKED_MS = 3_600_000;
const BATCH = 50;

/** Returns the way to stop. */
export function startMaintenance(
  worker: WorkerContext,
  { presence, scheduler }: { presence: Presence; scheduler: Scheduler },
  retentionMs: number,
): () => void {
  const { store } = worker;
  const { keys } = store;
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  /** `work` resolves with true if there is more that should not wait. */
  const repeat = async (ms: number, work: () => unknown): Promise<void> => {
    while (!stop.signal.aborted) {
      if ((await Promise.resolve(work()).catch(worker.warn)) !== true)
        await sleep(ms, undefined, stop).catch(() => undefined);
    }
  };
  worker.persist(trySuspended).catch(worker.warn);
  void repeat(RANK_EVERY_MS, () => scheduler.rank());
  void repeat(250, () => sweepDeadlines(store));
  // At a fixed rate, however many runs are parked or queued.
  void repeat(1000, () => sweep(store, keys.open, (runId) => checkJobs(store, presence, runId)).then(() => false));
  void repeat(1000, () => sweep(store, keys.leftovers, (address) => removeLeftover(store, address)));
  void repeat(250, () => sweep(store, keys.semaphores, (semaphore) => grantSlots(store, update, semaphore)));
  void repeat(250, () => sweepItemCounts(store));
  void repeat(1000, () => expireRuns(store, retentionMs));
  void repeat(Math.min(retentionMs, 60_000), () => trimFeed(store, retentionMs));
  void repeat(Math.min(retentionMs, 60_000), () => deleteUnusedCatalogs(store, retentionMs));
  void repeat(60_000, () => trimStamps(store));
  void repeat(1000, () => migrate(store));
  void repeat(5000, () => worker.functions.instances.forgetStale());
  void repeat(10_000, () => syncTriggers(store));
  void repeat(HEARTBEAT_MS, () => presence.beat());
  return () => stop.abort();
}

/** Visits the members of a sorted set whose time has come. True if there may be more. */
async function sweep(store: RunStore, key: string, visit: (member: string) => Promise<unknown>): Promise<boolean> {
  // An idle worker should cost Redis one command here, not a script.
  if ((await store.count(key, undefined, store.clock.now())) === 0) return false;
  const due = await store.takeDue(key, BATCH, FIRST_CHECK_MS);
  const visits = due.map(async (member) => {
    if (!(await unlessGone(visit(member).then(() => true)))) await store.commit({ writes: [["ZREM", key, member]] });
  });
  await Promise.all(visits);
  return due.length === BATCH;
}

/** Every change lets time pass first, so an empty one will do. */
export function sweepDeadlines(store: RunStore): Promise<boolean> {
  return sweep(store, store.keys.due, (runId) => update(store, runId, () => undefined));
}

export function sweepItemCounts(store: RunStore): Promise<boolean> {
  return sweep(store, store.keys.changedCounts, (semaphore) => syncCounts(store, update, semaphore));
}

async function checkJobs(store: RunStore, presence: Presence, runId: string): Promise<void> {
  const { run, changedAt: stillSince } = await repair(store, runId);
  // A run above it may have deferred a step since it began to wait.
  await breakDeadlock(store, run);
  for (const task of run.tasks) {
    // A worker that is closing has left the list, and may still be busy with what it has claimed.
    const isWaiting = task.kind === "workflow" || (task.kind === "work" && !task.claim && !task.carrier);
    if (!isWaiting || task.unserved || (await presence.isServed(task.queue))) continue;
    await update(store, runId, (ctx) =>
      markUnserved(ctx, task.id, `no running worker takes the queue '${task.queue}'`),
    );
  }
  // The longer a run has been still, the less often it is looked at.
  const stillMs = store.clock.now() - stillSince;
  await postpone(store, store.keys.open, runId, Math.min(Math.max(stillMs, FIRST_CHECK_MS), LONGEST_UNCHECKED_MS));
}

/** Deletes runs whose retention has ended, also while Redis is full. True if there may be more. */
export async function expireRuns(store: RunStore, retentionMs: number): Promise<boolean> {
  const { expiring } = store.keys;
  const unassigned = (await store.count(store.keys.closed)) > 0 && (await assignRetention(store, retentionMs));
  const more = await sweep(store, expiring, async (runId) => {
    // A run that an item keeps is given its retention anew.
    if (!(await expireRun(store, runId, retentionMs))) await postpone(store, expiring, runId, retentionMs);
  });
  return unassigned || more;
}

async function removeLeftover(store: RunStore, address: string): Promise<void> {
  if (await store.jobs.remove(parseAddress(address)))
    await store.commit({ writes: [["ZREM", store.keys.leftovers, address]] });
}

/** Unless it has left the index meanwhile. */
async function postpone(store: RunStore, key: string, member: string, ms: number): Promise<void> {
  await store.commit({ writes: [["ZADD", key, "XX", store.clock.now() + ms, member]] });
}
