// The job of a task that only waits: for a person, an event, an agent or the clock. It rings the bell, and the
// record says whether it is time.
import type { Job } from "bullmq";
import { findTask } from "../host/tasks.js";
import { ringAt } from "../host/transition.js";
import { delayUntil, taskData } from "../store/job-shape.js";
import { putOff } from "./parking.js";
import type { Station } from "./station.js";

export async function processWait(station: Station, job: Job): Promise<void> {
  const { run, task: own } = taskData.parse(job.data);
  const host = await station.change(run, (host) => host, { own });
  const task = findTask(host, own);
  if (task) await putOff(job, delayUntil(ringAt(host, task), host.now));
}
