// The job of a task that only waits: for a person, an event, an agent or the clock. It is only a timer: when it
// wakes, the record says whether it is time.
import { takeKeptEvent } from "../../operations/events/delivery.js";
import { delayUntil } from "../../operations/jobs/dispatch.js";
import { postponeUnlessDone } from "../../operations/jobs/leftovers.js";
import { breakDeadlock } from "../../operations/limits/deadlocks.js";
import { earliest, findTask, type RunContext } from "../../run/context.js";
import { wakeTimeOf } from "../../run/deadlines.js";
import { keepAlive } from "../../run/events/delivery.js";
import { probeOf, type Probe } from "../../run/events/waits.js";
import { taskData, type ActiveJob } from "../../store/job-queue.js";
import type { WorkerContext } from "../context.js";
import { keepTime } from "./timer.js";

export async function processWait(worker: WorkerContext, job: ActiveJob): Promise<void> {
  const { run, task: own } = taskData.parse(job.data);
  const look = (ctx: RunContext): { ctx: RunContext; probe: Probe | null } => ({ ctx, probe: probeOf(ctx, own) });
  // Like any change, this first expires what is due.
  const { ctx, probe } = await worker.update(run, look, { own });
  const task = findTask(ctx, own);
  if (!task) return;
  if (task.kind === "timer") return keepTime(worker, job, run, task);
  if (task.kind === "place") await breakDeadlock(worker.store, ctx.run);
  if (task.kind === "event" && (await takeKeptEvent(worker.store, ctx, task))) return;

  const agent = probe && worker.resources.agents.get(probe.agent);
  if (agent && (await agent.isAlive(probe.callId, probe.intervalMs))) {
    await worker.update(run, (ctx) => keepAlive(ctx, own));
  }
  const nextProbe = agent ? ctx.now + probe.intervalMs : null;
  await postponeUnlessDone(
    worker.store,
    job,
    delayUntil(earliest(wakeTimeOf(ctx, task), nextProbe), worker.store.clock.now()),
  );
}
