// Catches what no job will: deadlines, missing jobs, leftover jobs, old runs. Each sweep does a bounded amount at a time.
import { migrate } from "../../migrations/indexes.js";
import { HEARTBEAT_MS } from "../../operations/admin/presence.js";
import { repair } from "../../operations/jobs/repair.js";
import {
  expireRuns,
  sweepDeadlines,
  sweepItemCounts,
  sweepLeftovers,
  sweepOpenRuns,
  sweepSchedules,
  sweepSemaphores,
} from "../../operations/jobs/sweeps.js";
import { breakDeadlock } from "../../operations/limits/deadlocks.js";
import { trySuspended } from "../../operations/runs/resume.js";
import { update } from "../../operations/runs/update.js";
import { syncTriggers } from "../../operations/schedules/triggers.js";
import { markUnserved } from "../../run/tasks/claims.js";
import { deleteUnusedCatalogs, trimFeed, trimStamps } from "../../operations/admin/trimming.js";
import type { RunStore } from "../../store/run-store.js";
import type { WorkerContext } from "../context.js";
import { RANK_EVERY_MS, type Scheduler } from "../fairness.js";
import type { Presence } from "./presence.js";

/** Returns the way to stop. */
export function startMaintenance(
  worker: WorkerContext,
  { presence, scheduler }: { presence: Presence; scheduler: Scheduler },
  retentionMs: number,
): () => void {
  const { store } = worker;
  const timers = new Map<unknown, () => void>();
  let isStopped = false;
  /** `work` resolves with true if there is more that should not wait. */
  const repeat = async (ms: number, work: () => unknown): Promise<void> => {
    const hasMore = (await Promise.resolve(work()).catch(worker.warn)) === true;
    if (!isStopped)
      timers.set(
        work,
        store.clock.after(hasMore ? 0 : ms, () => void repeat(ms, work)),
      );
  };
  worker.persist(trySuspended).catch(worker.warn);
  void repeat(RANK_EVERY_MS, () => scheduler.rank());
  void repeat(250, () => sweepDeadlines(store));
  // At a fixed rate, however many runs are parked or queued.
  void repeat(1000, () => sweepOpenRuns(store, (runId) => checkJobs(store, presence, runId)).then(() => false));
  void repeat(500, () => sweepSchedules(store));
  void repeat(1000, () => sweepLeftovers(store));
  void repeat(250, () => sweepSemaphores(store));
  void repeat(250, () => sweepItemCounts(store));
  void repeat(1000, () => expireRuns(store, retentionMs));
  void repeat(Math.min(retentionMs, 60_000), () => trimFeed(store, retentionMs));
  void repeat(Math.min(retentionMs, 60_000), () => deleteUnusedCatalogs(store, retentionMs));
  void repeat(60_000, () => trimStamps(store));
  void repeat(1000, () => migrate(store));
  void repeat(5000, () => worker.functions.instances.forgetStale());
  void repeat(10_000, () => syncTriggers(store));
  void repeat(HEARTBEAT_MS, () => presence.beat());
  return () => {
    isStopped = true;
    for (const callOff of timers.values()) callOff();
  };
}

/** Returns when the run last changed. */
async function checkJobs(store: RunStore, presence: Presence, runId: string): Promise<number> {
  const { run, changedAt } = await repair(store, runId);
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
  return changedAt;
}
