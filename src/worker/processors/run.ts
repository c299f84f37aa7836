// The job of a run or a nested run. Each step's commit adds the next job, and the last ends this one. So it sleeps
// through the run, unless it is running eager or inline steps. If it wakes without children, a job may have gone missing.
import { frameInputs, ROOT_FRAME } from "../../engine/state.js";
import { publishCatalog } from "../../operations/admin/catalogs.js";
import { pausedBy, waitOutPause } from "../../operations/admin/pauses.js";
import { delayUntil } from "../../operations/jobs/dispatch.js";
import { repair } from "../../operations/jobs/repair.js";
import type { RunContext } from "../../run/context.js";
import { start } from "../../run/lifecycle.js";
import { ownerOf, type Task } from "../../run/tasks/task.js";
import { frameData, type ActiveJob } from "../../store/job-queue.js";
import { sleep } from "../../util/timing.js";
import type { WorkerContext } from "../context.js";
import { TaskRunner } from "../task-runner.js";

export async function processRun(worker: WorkerContext, job: ActiveJob): Promise<void> {
  const { store } = worker;
  const { run: runId, frame } = frameData.parse(job.data);
  const isBelow = (task: Task): boolean =>
    frame === ROOT_FRAME || (!ownerOf(task) && task.frames.some(({ id }) => id === frame));

  for (let round = 0; ; round++) {
    const runner = new TaskRunner(worker, job, runId, null);
    const { run, now, catalogVersion } = await startIfPending(worker, runner).finally(() => runner.end());
    if (job.isLetGo) return;
    if (run.status === "pending") {
      // Redis has no catalog only if it has lost its data since this worker started.
      if (catalogVersion.version === null) await publishCatalog(store, worker.resources.catalog);
      const paused = pausedBy(store, run);
      if (paused !== undefined && now >= run.notBefore) return waitOutPause(store, job, paused);
      return job.postpone(delayUntil(run.notBefore, now));
    }
    if (!run.tasks.some(isBelow)) return void store.cachedRuns.delete(runId);
    await repair(store, runId, job);
    if (await job.waitForChildren()) return;
    if (round < 3) continue;
    // Without children, the queue does not say that the job has gone to another worker.
    if ((await store.jobs.leaseOf(job)) !== job.lease.token) return;
    await sleep(store.clock, 100);
  }
}

export function isNewRun({ hasParent, deliveries }: ActiveJob): boolean {
  return !hasParent && deliveries === 1;
}

/** With the eager and inline steps that the run begins with. Returns the run as it was before those. */
async function startIfPending(
  worker: WorkerContext,
  runner: TaskRunner,
): Promise<Pick<RunContext, "run" | "now" | "catalogVersion">> {
  const { job, runId } = runner.lease;
  const change = (ctx: RunContext): RunContext => {
    const { run, catalogVersion } = ctx;
    if (run.status === "pending" && catalogVersion.version !== null && !pausedBy(worker.store, run))
      start(ctx, worker.resources.maxParallel);
    return ctx;
  };
  const { run, now, catalogVersion } = await worker.update(runId, change, {
    reads: isNewRun(job) ? [frameInputs.key(ROOT_FRAME)] : [],
    ...runner.beginAdvance({ mayGroup: worker.store.replicas === 0 }),
  });
  const before = { ...run, tasks: [...run.tasks] };
  await runner.runNextSteps();
  return { run: before, now, catalogVersion };
}
