// The ways for a job to give up its worker without finishing. Each ends by throwing, which is how BullMQ wants it.
import { DelayedError, WaitingChildrenError, WaitingError, type Job } from "bullmq";

export async function putOff(job: Job, delayMs: number): Promise<never> {
  await job.moveToDelayed(Date.now() + delayMs, job.token);
  throw new DelayedError();
}

export async function handBack(job: Job): Promise<never> {
  await job.moveToWait(job.token);
  throw new WaitingError();
}

/** Returns if the job has no children to wait for. */
export async function waitForChildren(job: Job): Promise<void> {
  if (await job.moveToWaitingChildren(job.token ?? "")) throw new WaitingChildrenError();
}
