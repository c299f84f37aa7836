// The job that keeps the time of an `x-for-each`: see `run/timeouts.ts`.
import { queuedTasks } from "../../operations/jobs/dispatch.js";
import { postponeUnlessDone } from "../../operations/jobs/leftovers.js";
import { runsWithSlots } from "../../operations/limits/semaphores.js";
import type { TimerTask } from "../../run/tasks/task.js";
import { itemSemaphoreOf } from "../../run/semaphores.js";
import { chargeList, intervalOf, takesTime } from "../../run/timeouts.js";
import type { ActiveJob } from "../../store/job-queue.js";
import { readHead } from "../../store/record/read.js";
import type { RunStore } from "../../store/run-store.js";
import type { WorkerContext } from "../context.js";

export async function keepTime(worker: WorkerContext, job: ActiveJob, runId: string, timer: TimerTask): Promise<void> {
  if (await isAnyItemAtWork(worker.store, runId, timer.fan))
    await worker.update(runId, (ctx) => chargeList(ctx, timer), { own: timer.id });
  await postponeUnlessDone(worker.store, job, intervalOf(timer));
}

async function isAnyItemAtWork(store: RunStore, run: string, task: number): Promise<boolean> {
  for (const id of await runsWithSlots(store, itemSemaphoreOf({ run, task }))) {
    const item = await readHead(store, id);
    if (!item) continue;
    const queued = await queuedTasks(store, item);
    for (const own of item.tasks) {
      if (takesTime(own) || (own.kind === "work" && !queued.includes(own))) return true;
      if (own.kind === "fan" && (await isAnyItemAtWork(store, id, own.id))) return true;
    }
  }
  return false;
}
