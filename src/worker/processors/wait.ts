// The job of a task that only waits: for a person, an event, an agent or the clock. It rings the bell, and the
// record says whether it is time.
import type { Job } from "bullmq";
import type { Host } from "../../run/context.js";
import { keepAlive, probeOf, type Probe } from "../../run/events/waits.js";
import { earliest, findTask } from "../../run/tasks/tasks.js";
import { ringAt } from "../../run/transition.js";
import { takeKeptEvent } from "../../store/events/delivery.js";
import { delayUntil, taskData } from "../../store/jobs/plans.js";
import type { Station } from "../context.js";
import { putOff } from "../parking.js";

export async function processWait(station: Station, job: Job): Promise<void> {
  const { run, task: own } = taskData.parse(job.data);
  const look = (host: Host): { host: Host; probe: Probe | null } => ({ host, probe: probeOf(host, own) });
  const { host, probe } = await station.change(run, look, { own });
  const task = findTask(host, own);
  if (!task) return;
  if (task.kind === "event" && (await takeKeptEvent(station.store, host, task))) return;

  const agent = probe && station.equipment.agents.get(probe.agent);
  if (agent && (await agent.isAlive(probe.callId, probe.intervalMs))) {
    await station.change(run, (host) => keepAlive(host, own));
  }
  const nextProbe = agent ? host.now + probe.intervalMs : null;
  await putOff(job, delayUntil(earliest(ringAt(host, task), nextProbe), station.store.clock.now()));
}
