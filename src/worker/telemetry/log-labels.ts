// What a log line says of the step that it is about.
import type { Assignment } from "../../run/tasks/assignments.js";
import { frameData, taskData, type ActiveJob } from "../../store/job-queue.js";

export interface Labels {
  run_id: string;
  step: string;
  attempt: number;
}

export function labelsOf({ runId, step, attempt }: Assignment): Labels {
  return { run_id: runId, step, attempt };
}

/** Only the run's record knows the attempt, and a job may have failed for want of that record. */
export function labelsOfJob(job: Pick<ActiveJob, "name" | "data"> | undefined): Partial<Labels> {
  if (!job) return {};
  const task = taskData.safeParse(job.data).data;
  if (task) return { run_id: task.run, step: job.name };
  const frame = frameData.safeParse(job.data).data;
  return frame ? { run_id: frame.run } : {};
}
