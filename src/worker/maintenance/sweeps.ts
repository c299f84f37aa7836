// Chores that catch what no job will: deadlines, missing jobs, leftover jobs. Each does a bounded amount at a time.
import { setTimeout as sleep } from "node:timers/promises";
import { unlessGone } from "../../errors.js";
import { markUnserved } from "../../run/tasks/claims.js";
import { HEARTBEAT_MS } from "../../store/admin/presence.js";
import { postpone, strike, takeDue } from "../../store/agenda.js";
import { repair } from "../../store/jobs/dispatch.js";
import { parseAddress } from "../../store/jobs/plans.js";
import { syncTally } from "../../store/limits/item-counts.js";
import { serveLine } from "../../store/limits/semaphores.js";
import type { RunStore } from "../../store/run-store.js";
import { assignRetention, deleteRun, deleteUnusedCatalogs, trimFeed } from "../../store/runs/retention.js";
import { FIRST_CHECK_MS } from "../../store/runs/writes.js";
import type { WorkerContext } from "../context.js";
import { syncTriggers } from "../processors/schedule.js";
import type { Presence } from "./presence.js";

const LONGEST_UNCHECKED_MS = 3_600_000;
const BATCH = 50;

export interface Chore {
  everyMs: number;
  /** Resolves with true if there is more that should not wait. */
  work: () => Promise<unknown>;
}

export function choresOf({ store }: WorkerContext, presence: Presence, retentionMs: number): Chore[] {
  const { keys } = store;
  return [
    { everyMs: 250, work: () => sweep(store, keys.due, (runId) => store.records.change(runId, () => undefined)) },
    // At a fixed rate, however many runs are parked or queued.
    { everyMs: 1000, work: () => sweep(store, keys.open, (runId) => check(store, presence, runId)).then(() => false) },
    { everyMs: 1000, work: () => sweep(store, keys.litter, (address) => removeLitter(store, address)) },
    { everyMs: 250, work: () => sweep(store, keys.lines, (line) => serveLine(store, line)) },
    { everyMs: 250, work: () => sweep(store, keys.tallies, (line) => syncTally(store, line)) },
    { everyMs: 1000, work: () => expireRuns(store, retentionMs) },
    { everyMs: Math.min(retentionMs, 60_000), work: () => trimFeed(store, retentionMs) },
    { everyMs: Math.min(retentionMs, 60_000), work: () => deleteUnusedCatalogs(store, retentionMs) },
    { everyMs: 10_000, work: () => syncTriggers(store) },
    { everyMs: HEARTBEAT_MS, work: () => presence.beat() },
  ];
}

/** Visits the members of a sorted set whose time has come. True if there may be more. */
async function sweep(store: RunStore, key: string, visit: (member: string) => Promise<unknown>): Promise<boolean> {
  const due = await takeDue(store, key, BATCH, FIRST_CHECK_MS);
  const visits = due.map(async (member) => {
    if (!(await unlessGone(visit(member).then(() => true)))) await strike(store, key, member);
  });
  await Promise.all(visits);
  return due.length === BATCH;
}

async function check(store: RunStore, presence: Presence, runId: string): Promise<void> {
  const { run, changedAt: stillSince } = await repair(store, runId);
  for (const task of run.tasks) {
    // A worker that is closing has left the list, and may still be busy with what it has claimed.
    if (task.kind !== "work" || task.unserved || task.claim || task.carrier || (await presence.isServed(task.queue)))
      continue;
    await store.records.change(runId, (ctx) =>
      markUnserved(ctx, task.id, `no running worker takes the queue '${task.queue}'`),
    );
  }
  const now = store.clock.now();
  // The longer a run has been still, the less often it is looked at.
  await postpone(
    store,
    store.keys.open,
    runId,
    now + Math.min(Math.max(now - stillSince, FIRST_CHECK_MS), LONGEST_UNCHECKED_MS),
  );
}

/** Deletes runs whose retention has ended, also while Redis is full. True if there may be more. */
export async function expireRuns(store: RunStore, retentionMs: number): Promise<boolean> {
  const { keys, clock } = store;
  const unassigned = await assignRetention(store, retentionMs);
  const more = await sweep(store, keys.expiring, async (runId) => {
    // A run that an open item keeps is given its retention anew.
    if (!(await deleteRun(store, runId))) await postpone(store, keys.expiring, runId, clock.now() + retentionMs);
  });
  return unassigned || more;
}

async function removeLitter(store: RunStore, address: string): Promise<void> {
  if (await store.jobs.remove(parseAddress(address))) await strike(store, store.keys.litter, address);
}

export async function keepDoing(worker: WorkerContext, { everyMs, work }: Chore, stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    const more = await work().catch(worker.warn);
    if (more !== true) await sleep(everyMs, undefined, { signal: stop }).catch(() => undefined);
  }
}
