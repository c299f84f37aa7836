// A job that throws inside invoq would be removed, and added again by its parent at once, for ever. So it backs off.
import { DelayedError, WaitingChildrenError, WaitingError, type Job } from "bullmq";
import { z } from "zod";
import { isUnavailable, messageOf, unlessGone } from "../errors.js";
import { alertOfFault } from "../store/runs/faults.js";
import type { WorkerContext } from "./context.js";
import { putOff } from "./parking.js";
import { labelsOfJob } from "./telemetry/log-labels.js";

export type Processor = (worker: WorkerContext, job: Job) => Promise<void>;

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 60_000;
/** One or two can come of a lost lock, or of a blink of Redis. */
const ALERT_AFTER = 3;

const jobData = z.looseObject({ failures: z.int().default(0) });

export function withBackoff(process: Processor): Processor {
  return async (worker, job) => {
    try {
      await unlessGone(process(worker, job));
    } catch (error) {
      if ([DelayedError, WaitingChildrenError, WaitingError].some((signal) => error instanceof signal)) throw error;
      const labels = labelsOfJob(job);
      worker.warnAbout(labels, error);
      const data = jobData.parse(job.data);
      const failures = data.failures + (isUnavailable(error) ? 0 : 1);
      await job.updateData({ ...data, failures });
      if (labels.run_id && failures >= ALERT_AFTER) {
        await alertOfFault(worker.store, labels.run_id, labels.step, messageOf(error)).catch(worker.warn);
      }
      await putOff(job, Math.min(FIRST_PAUSE_MS * 2 ** data.failures, LONGEST_PAUSE_MS));
    }
  };
}
