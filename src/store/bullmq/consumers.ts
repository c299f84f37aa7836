// One worker's BullMQ workers. Their own renewal of locks is off: see `locks.ts`.
import type { Job, Worker } from "bullmq";
import type { ActiveJob, Consumer, Consumers, ConsumerTerms } from "../job-queue.js";
import type { Keys } from "../keys.js";
import type { Connection } from "../redis/connection.js";
import { BullJob } from "./job.js";
import { prefixOf } from "./layout.js";
import { isRefusal, loadBullmq } from "./library.js";
import { LOCK_MARGIN_MS, renewAndRequeue, type LockTerms } from "./locks.js";
import { repeatStrategy } from "./schedulers.js";
import { startWatchdog } from "./watchdog.js";

export class BullConsumers implements Consumers {
  private workers: Worker[] = [];
  private stopWatchdog: (() => void) | undefined;
  private readonly locks: LockTerms;
  /** How many renewals have succeeded. The watchdog reads it. */
  private readonly renewals = new Int32Array(new SharedArrayBuffer(4));

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keys,
    private readonly consumers: Consumer[],
    private readonly terms: ConsumerTerms & { barsInfo: boolean },
  ) {
    const queues = consumers.map(({ queue }) => prefixOf(keys, queue));
    this.locks = { contact: keys.contact, queues, leaseMs: terms.leaseMs };
  }

  async start(): Promise<void> {
    const { connection, keys, terms, locks, renewals } = this;
    const bullmq = await loadBullmq();
    this.workers = this.consumers.map(({ queue, concurrency, process }) => {
      const processor = async (job: Job<unknown>): Promise<void> => {
        const active = new BullJob(job, connection, keys, terms.leaseMs);
        await process(active);
        if (active.putBack) throw new bullmq[active.putBack]();
      };
      return new bullmq.Worker(queue, processor, {
        connection: connection.redis,
        prefix: keys.queues,
        concurrency,
        lockDuration: terms.leaseMs + LOCK_MARGIN_MS,
        skipLockRenewal: true,
        skipStalledCheck: true,
        runRetryDelay: 500,
        // Only where it must: without the version, BullMQ rounds its waits for delayed jobs up to whole seconds.
        skipVersionCheck: terms.barsInfo,
        settings: { repeatStrategy },
      })
        .on("error", (error) => void this.report(error))
        .on("failed", (job, error) => void this.report(error, job));
    });
    const consumers = this.workers.map(({ id }) => id);
    this.stopWatchdog = startWatchdog({ target: connection.target, terms: locks, consumers, renewals }, terms.onError);
    await Promise.all(this.workers.map((worker) => worker.waitUntilReady()));
  }

  private async report(error: Error, job?: Job<unknown>): Promise<void> {
    // The sweep has added a step's job again just as its run ended. Both jobs find that out at their next delivery.
    if (!(await isRefusal(error, "JobPendingChildren"))) this.terms.onError(error, job);
  }

  async renew(jobs: ActiveJob[]): Promise<ActiveJob[]> {
    const lost = await renewAndRequeue(this.connection, this.locks, jobs, this.renewals[0] === 0);
    Atomics.add(this.renewals, 0, 1);
    return lost;
  }

  setPaused(queues: string[], isPaused: boolean): void {
    for (const worker of this.workers)
      if (queues.includes(worker.name)) void (isPaused ? worker.pause(true) : worker.resume());
  }

  drain(): Promise<unknown> {
    // One that is paused already would not wait for its jobs.
    for (const worker of this.workers) if (worker.isPaused()) void worker.resume();
    return Promise.allSettled(this.workers.map((worker) => worker.pause()));
  }

  close(): Promise<unknown> {
    this.stopWatchdog?.();
    return Promise.allSettled(this.workers.map((worker) => worker.close(true)));
  }
}
