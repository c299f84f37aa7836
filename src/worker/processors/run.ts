// The job of a run or a nested run. Each step adds the next one itself, so this job sleeps through the run and wakes
// only when it has no children: then either the run is over, or a job has gone missing and is added again.
import { setTimeout as sleep } from "node:timers/promises";
import type { Job } from "bullmq";
import { frameInputs, ROOT_FRAME } from "../../engine/state.js";
import type { RunContext } from "../../run/context.js";
import { start } from "../../run/lifecycle.js";
import { isClosed, type Task } from "../../run/run.js";
import { ownerOf } from "../../run/tasks/inline.js";
import { restoreJobs } from "../../store/jobs/dispatch.js";
import { delayUntil, frameData, holderOf } from "../../store/jobs/plans.js";
import type { WorkerContext } from "../context.js";
import { JobDelivery } from "../lease.js";
import { putOff, waitForChildren } from "../parking.js";

export async function processRun(worker: WorkerContext, job: Job): Promise<void> {
  const { store, catalog } = worker.equipment;
  const { run: runId, frame } = frameData.parse(job.data);
  const isBelow = (task: Task): boolean =>
    frame === ROOT_FRAME || (!ownerOf(task) && task.frames.some(({ id }) => id === frame));
  const known = store.recent.peek(runId);
  if (known && isClosed(known.run)) return void store.recent.take(runId);

  const own = holderOf(job);
  for (let round = 0; ; round++) {
    const { ctx, started, leftNothing } = await startIfPending(worker, job, runId);
    const { run, now } = ctx;
    if (run.status === "pending") {
      // Redis has no catalog only if it has lost its data since this worker started.
      if (ctx.catalogVersion.version === null) await store.catalogs.publish(catalog);
      return putOff(job, delayUntil(run.notBefore, now));
    }
    const tasks = run.tasks.filter(isBelow);
    if (leftNothing || tasks.length === 0) return void store.recent.take(runId);
    if (!started) await restoreJobs(store, ctx, tasks, own);
    await waitForChildren(job);
    if (round < 3) continue;
    // Without children, BullMQ does not say that the job has gone to another worker.
    if (!(await store.jobs.isHeldBy(own))) return;
    await sleep(100);
  }
}

/** With the inline steps that the run begins with. `started` says that every task has just been given its job. */
async function startIfPending(
  worker: WorkerContext,
  job: Job,
  runId: string,
): Promise<{ ctx: RunContext; started: boolean; leftNothing: boolean }> {
  const look = (ctx: RunContext): { ctx: RunContext; started: boolean } => {
    const started = ctx.run.status === "pending" && ctx.catalogVersion.version !== null;
    if (started) start(ctx, worker.equipment.maxParallel);
    return { ctx, started };
  };
  const isNew = !job.parent && job.attemptsStarted === 1;
  if (isNew) await worker.backlog.roomForRun();
  const delivery = new JobDelivery(worker, job, runId, null);
  try {
    const { ctx, started } = await delivery.advance(look, { reads: isNew ? [frameInputs.key(ROOT_FRAME)] : [] });
    await delivery.carryOn();
    return { ctx, started, leftNothing: delivery.leftNothing };
  } finally {
    delivery.end();
  }
}
