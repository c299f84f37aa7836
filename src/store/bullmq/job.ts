import type { Job } from "bullmq";
import type { Crashes } from "../../engine/state.js";
import { taskData, type ActiveJob, type JobLease } from "../job-queue.js";
import type { Keys } from "../keys.js";
import type { Connection } from "../redis/connection.js";
import { dueTimeOf, lockOf } from "./layout.js";
import { LOCK_MARGIN_MS } from "./locks.js";
import { LONGEST_DELAY_MS } from "./options.js";
import { bullPriorityOf } from "./ranks.js";

export class BullJob implements ActiveJob {
  readonly queue: string;
  readonly id: string;
  readonly name: string;
  data: unknown;
  readonly hasParent: boolean;
  readonly deliveries: number;
  readonly crashes: Crashes;
  readonly lease: JobLease;
  /** How it has been put back. BullMQ wants to be told that by an error of this name. */
  putBack: "WaitingError" | "DelayedError" | "WaitingChildrenError" | undefined;

  constructor(
    private readonly job: Job<unknown>,
    connection: Connection,
    keys: Keys,
    durationMs: number,
  ) {
    ({ queueName: this.queue, id: this.id = "", name: this.name, data: this.data } = job);
    this.deliveries = job.attemptsStarted;
    this.crashes = { count: job.stalledCounter, afterMs: Number(job.progress) || 0 };
    this.hasParent = Boolean(job.parent);
    const { token = "", processedOn = 0 } = job;
    this.lease = {
      token,
      guard: { read: ["GET", lockOf(keys, this)], expected: token },
      durationMs,
      ageMs: () => Date.now() - processedOn,
      renew: async () => (await connection.use(() => job.extendLock(token, durationMs + LOCK_MARGIN_MS))) !== 0,
    };
  }

  get dueAt(): number {
    return dueTimeOf(this.id);
  }

  saveData(data: object): Promise<void> {
    return this.job.updateData((this.data = data));
  }

  async release(): Promise<void> {
    await this.job.moveToWait(this.lease.token);
    this.putBack = "WaitingError";
  }

  async postpone(ms: number): Promise<void> {
    // Its time slice is over. Without a priority it would come back ahead of all that wait.
    if (this.job.opts.lifo && !this.job.priority) {
      await this.job.changePriority({ priority: bullPriorityOf(taskData.parse(this.data).priority) });
    }
    await this.job.moveToDelayed(Date.now() + Math.min(ms, LONGEST_DELAY_MS), this.lease.token);
    this.putBack = "DelayedError";
  }

  poll(ms: number): Promise<void> {
    return this.postpone(ms);
  }

  async waitForChildren(): Promise<boolean> {
    if (await this.job.moveToWaitingChildren(this.lease.token)) this.putBack = "WaitingChildrenError";
    return this.putBack !== undefined;
  }
}
