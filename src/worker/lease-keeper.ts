// Renews a worker's leases, and takes over the jobs of workers that have gone silent.
import { leaseTimesOf, type ActiveJob, type Consumer, type Consumers } from "../store/job-queue.js";
import type { WorkerContext } from "./context.js";

export class LeaseKeeper {
  private readonly jobs = new Set<ActiveJob>();

  constructor(private readonly worker: WorkerContext) {}

  /** Keeps a job's lease for as long as it is being processed. One whose delivery got lost on the way lapses. */
  keeping(process: Consumer["process"]): Consumer["process"] {
    return async (job) => {
      this.jobs.add(job);
      try {
        await process(job);
      } finally {
        this.jobs.delete(job);
      }
    };
  }

  /** Goes on until the worker is closed. Returns the way to call off the next renewal. */
  start(consumers: Consumers, leaseMs: number): () => void {
    const { worker } = this;
    let callOff: (() => void) | undefined;
    const renew = async (): Promise<void> => {
      try {
        const held = new Set([...this.jobs, ...Array.from(worker.leases, ({ job }) => job)]);
        const lost = await consumers.renew([...held].filter(({ isLetGo }) => !isLetGo));
        // The commit that gives a lease its next job has ended the last.
        worker.revoke("lock_lost", ({ job, nextJob }) => lost.includes(nextJob ?? job));
      } catch (error) {
        worker.warn(error);
      }
      if (!worker.closed) callOff = worker.store.clock.after(leaseTimesOf(leaseMs).renewEveryMs, () => void renew());
    };
    void renew();
    return () => callOff?.();
  }
}
