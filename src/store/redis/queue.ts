import type { JobsOptions, Queue } from "bullmq";
import { messageOf } from "../../errors.js";
import type { LockHolder } from "../../run/run.js";
import { parseAddress, type JobAddress, type JobPlan } from "../jobs/plans.js";
import type { Keys } from "../keys.js";
import type { Connection } from "./connection.js";
import { repeatStrategy } from "./schedulers.js";
import type { Guard } from "./store.js";

/** For events and firings, which have no record behind them that could add their jobs again. */
export const PERSISTENT_JOB = {
  attempts: Number.MAX_SAFE_INTEGER,
  backoff: { type: "fixed", delay: 1000 },
  removeOnComplete: true,
} satisfies JobsOptions;

/** Adds and removes BullMQ jobs. Adding one that exists does nothing, so any of this may be done twice. */
export class Jobs {
  private readonly queues = new Map<string, Queue>();
  // Loaded on first use: a command that only reads should not pay for it.
  private bullmq: Promise<typeof import("bullmq")> | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keys,
  ) {}

  async use<Result>(name: string, command: (queue: Queue) => Promise<Result>): Promise<Result> {
    const { Queue } = await (this.bullmq ??= import("bullmq"));
    return this.connection.use((redis) => {
      let queue = this.queues.get(name);
      if (!queue) {
        const tuning = { streams: { events: { maxLen: 1000 } }, skipVersionCheck: true, skipWaitingForReady: true };
        queue = new Queue(name, {
          connection: redis,
          prefix: this.keys.queues,
          settings: { repeatStrategy },
          ...tuning,
        });
        // The connection reports its own errors.
        this.queues.set(
          name,
          queue.on("error", () => undefined),
        );
      }
      return command(queue);
    });
  }

  /** Adds the jobs above it too, if they are missing. */
  async add(job: JobPlan): Promise<void> {
    if ((await this.tryAdd(job)) || !job.parent) return;
    await this.add(job.parent);
    // If the parent has gone again, it found nothing left to wait for.
    await this.tryAdd(job);
  }

  private async tryAdd(job: JobPlan): Promise<boolean> {
    try {
      await this.use(job.queue, (queue) => queue.add(job.name, job.data, this.optionsOf(job)));
      return true;
    } catch (error) {
      if (messageOf(error).startsWith("Missing key for parent job")) return false;
      throw error;
    }
  }

  // A job that is kept after it ends would swallow its own id: adding it again could then hang its parent.
  private optionsOf({ id, delayMs, parent, data }: JobPlan): JobsOptions {
    if (!("run" in data)) return { jobId: id, delay: delayMs, ...PERSISTENT_JOB };
    const child = parent && {
      parent: { id: parent.id, queue: `${this.keys.queues}:${parent.queue}` },
      removeDependencyOnFailure: true,
    };
    const lifo = "since" in data && data.since !== undefined;
    return { jobId: id, delay: delayMs, lifo, removeOnComplete: true, removeOnFail: true, ...child };
  }

  /** Whether it still has the job's lock. */
  async isHeldBy(holder: LockHolder): Promise<boolean> {
    return (await this.connection.use((redis) => redis.get(this.lockKeyOf(holder)))) === holder.lock;
  }

  /** The same, as a condition of a commit. */
  whileHeldBy(holder: LockHolder): Guard {
    return { command: ["GET", this.lockKeyOf(holder)], expected: holder.lock };
  }

  lockKeyOf({ address }: LockHolder): string {
    const { queue, id } = parseAddress(address);
    return `${this.keys.queues}:${queue}:${id}:lock`;
  }

  /** False when a worker holds the job. */
  async remove({ queue, id }: JobAddress): Promise<boolean> {
    return (await this.use(queue, (jobs) => jobs.remove(id))) === 1;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.queues.values()].map((queue) => queue.close()));
  }
}
