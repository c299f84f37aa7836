// The job of a task that only waits: for a person, an event, an agent or the clock. It rings the bell, and the
// record says whether it is time.
import type { Job } from "bullmq";
import type { RunContext } from "../../run/context.js";
import { keepAlive, probeOf, type Probe } from "../../run/events/waits.js";
import { earliest, findTask } from "../../run/tasks/tasks.js";
import { wakeTimeOf } from "../../run/transition.js";
import { takeKeptEvent } from "../../store/events/delivery.js";
import { delayUntil, taskData } from "../../store/jobs/plans.js";
import type { WorkerContext } from "../context.js";
import { putOff } from "../parking.js";

export async function processWait(worker: WorkerContext, job: Job): Promise<void> {
  const { run, task: own } = taskData.parse(job.data);
  const look = (ctx: RunContext): { ctx: RunContext; probe: Probe | null } => ({ ctx, probe: probeOf(ctx, own) });
  const { ctx, probe } = await worker.change(run, look, { own });
  const task = findTask(ctx, own);
  if (!task) return;
  if (task.kind === "event" && (await takeKeptEvent(worker.store, ctx, task))) return;

  const agent = probe && worker.equipment.agents.get(probe.agent);
  if (agent && (await agent.isAlive(probe.callId, probe.intervalMs))) {
    await worker.change(run, (ctx) => keepAlive(ctx, own));
  }
  const nextProbe = agent ? ctx.now + probe.intervalMs : null;
  await putOff(job, delayUntil(earliest(wakeTimeOf(ctx, task), nextProbe), worker.store.clock.now()));
}
