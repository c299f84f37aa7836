// The job of a run or a nested run. Each step adds the next one itself, so this job sleeps through the run and wakes
// only when it has no children: then either the run is over, or a job has gone missing and is added again.
import { setTimeout as sleep } from "node:timers/promises";
import type { Job } from "bullmq";
import { ROOT_FRAME } from "../engine/state.js";
import type { Host } from "../host/host.js";
import { start } from "../host/lifecycle.js";
import { delayUntil, frameData } from "../store/job-shape.js";
import { putOff, waitForChildren } from "./parking.js";
import type { Station } from "./station.js";

export async function processRun(station: Station, job: Job): Promise<void> {
  const { store, catalog, maxParallel } = station.equipment;
  const { run: runId, frame } = frameData.parse(job.data);
  const look = (host: Host): { host: Host; starting: boolean } => {
    const starting = host.run.status === "pending" && host.edition.version !== null;
    if (starting) start(host, maxParallel);
    return { host, starting };
  };

  for (let round = 0; ; round++) {
    const { host, starting } = await station.change(runId, look);
    const { run, now } = host;
    if (run.status === "pending") {
      // Redis has no catalog only if it has lost its data since this worker started.
      if (host.edition.version === null) await store.catalogs.publish(catalog);
      return putOff(job, delayUntil(run.notBefore, now));
    }
    const tasks = run.tasks.filter(({ frames }) => frame === ROOT_FRAME || frames.some(({ id }) => id === frame));
    if (tasks.length === 0) return;
    if (!starting) await store.records.addJobs(host, tasks);
    await waitForChildren(job);
    if (round > 2) await sleep(100);
  }
}
