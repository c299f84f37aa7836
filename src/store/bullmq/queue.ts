// The job queue in BullMQ.
import type { Job, JobsOptions, Queue, RepeatOptions } from "bullmq";
import type { Crashes } from "../../engine/state.js";
import { messageOf } from "../../errors.js";
import { taskData, type ActiveJob, type JobPlan, type JobQueue } from "../job-queue.js";
import type { JobAddress, Keys } from "../keys.js";
import type { Connection } from "../redis/connection.js";
import type { Write } from "../run-store.js";
import { LOCK_MARGIN_MS } from "./locks.js";
import { bullPriorityOf } from "./ranks.js";

/** For events and firings, which have no record behind them that could add their jobs again. */
export const PERSISTENT_JOB = {
  attempts: Number.MAX_SAFE_INTEGER,
  backoff: { type: "fixed", delay: 1000 },
  removeOnComplete: true,
} satisfies JobsOptions;

/** BullMQ's due times lose precision far ahead, so a longer wait ends early and is postponed again. */
const LONGEST_DELAY_MS = 365 * 86_400_000;
const FRONT = JSON.stringify({ lifo: true, removeOnComplete: true, removeOnFail: true, rdof: true, attempts: 0 });
export const EVERY = "@every ";

/**
 * BullMQ's own `every` counts from when it was set up, and its cron fires twice in an hour that the clocks repeat.
 * So every schedule is stored as a pattern, and this says when it fires.
 */
export async function repeatStrategy(after: number, { pattern = "", tz = "UTC" }: RepeatOptions): Promise<number> {
  const { nextFireTime } = await import("../../language/schedule.js");
  return nextFireTime(
    pattern.startsWith(EVERY) ? { everyMs: Number(pattern.slice(EVERY.length)) } : { cron: pattern, timezone: tz },
    after,
  );
}

export class BullQueue implements JobQueue {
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
        const options = { connection: redis, prefix: this.keys.queues, settings: { repeatStrategy }, ...tuning };
        // The connection reports its own errors.
        queue = new Queue(name, options).on("error", () => undefined);
        this.queues.set(name, queue);
      }
      return command(queue);
    });
  }

  async add(job: JobPlan): Promise<boolean> {
    try {
      await this.use(job.queue, (queue) => queue.add(job.name, job.data, this.optionsOf(job)));
      return true;
    } catch (error) {
      if (messageOf(error).startsWith("Missing key for parent job")) return false;
      throw error;
    }
  }

  /**
   * What `add` would store for a child that goes to the front of its queue. As part of a commit
   * it saves a request, and a fifth of a step's time. `test/job-shape.test.ts` holds the two to each other.
   */
  writesOf({ queue, id, name, data, parent }: JobPlan, now: number): (Write | ["END_UNLESS", string])[] {
    const own = this.keys.queue(queue);
    const above = { id: parent?.id, queueKey: `${this.keys.queues}:${parent?.queue ?? ""}`, rdof: true };
    const parentKey = `${above.queueKey}:${above.id ?? ""}`;
    const family = ["parentKey", parentKey, "parent", JSON.stringify(above)];
    const options = ["opts", FRONT, "timestamp", now, "delay", 0, "priority", 0];
    return [
      // Somebody may have removed it by hand. The sweep then adds both.
      ["END_UNLESS", parentKey],
      ["HSET", own + id, "name", name, "data", JSON.stringify(data), ...options, ...family],
      ["XADD", `${own}events`, "*", "event", "added", "jobId", id, "name", name],
      ["SADD", `${parentKey}:dependencies`, own + id],
      ["RPUSH", `${own}wait`, id],
      ["ZADD", `${own}marker`, 0, 0],
    ];
  }

  // A job that is kept after it ends would swallow its own id: adding it again could then hang its parent.
  private optionsOf({ id, delayMs, parent, data, priority }: JobPlan): JobsOptions {
    const delay = Math.min(delayMs, LONGEST_DELAY_MS);
    if (!("run" in data)) return { jobId: id, delay, ...PERSISTENT_JOB };
    const child = parent && {
      parent: { id: parent.id, queue: `${this.keys.queues}:${parent.queue}` },
      removeDependencyOnFailure: true,
    };
    const lifo = "since" in data && data.since !== undefined;
    return {
      jobId: id,
      delay,
      lifo,
      priority: priority && bullPriorityOf(priority),
      removeOnComplete: true,
      removeOnFail: true,
      ...child,
    };
  }

  async remove({ queue, id }: JobAddress): Promise<boolean> {
    return (await this.use(queue, (jobs) => jobs.remove(id))) === 1;
  }

  async promote({ queue, id }: JobAddress): Promise<void> {
    await this.use(queue, async (jobs) => (await jobs.getJob(id))?.promote()).catch((error: unknown) => {
      if (!/not in the delayed state|Missing key for job/.test(messageOf(error))) throw error;
    });
  }

  async count(queue: string): Promise<{ waiting: number; active: number }> {
    const {
      waiting = 0,
      prioritized = 0,
      active = 0,
    } = await this.use(queue, (jobs) => jobs.getJobCounts("waiting", "prioritized", "active"));
    return { waiting: waiting + prioritized, active };
  }

  async list(queue: string): Promise<{ id: string; data: unknown }[]> {
    // One that ends while they are being read comes as a gap.
    const found: (Job<unknown> | undefined)[] = await this.use(queue, (jobs) => jobs.getJobs());
    return found.flatMap((job) => (job?.id === undefined ? [] : { id: job.id, data: job.data }));
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.queues.values()].map((queue) => queue.close()));
  }
}

/** What BullMQ calls for each job. */
export function bullProcessor(
  process: (job: ActiveJob) => Promise<void>,
  connection: Connection,
  lockMs: number,
): (job: Job) => Promise<void> {
  return async (job) => {
    const active = new BullJob(job, connection, lockMs);
    await process(active);
    if (active.putBack) throw new (await import("bullmq"))[active.putBack]();
  };
}

class BullJob implements ActiveJob {
  readonly queue: string;
  readonly id: string;
  readonly name: string;
  data: unknown;
  readonly hasParent: boolean;
  readonly deliveries: number;
  readonly crashes: Crashes;
  readonly lock: ActiveJob["lock"];
  /** How it has been put back. BullMQ wants to be told that by an error of this name. */
  putBack: "WaitingError" | "DelayedError" | "WaitingChildrenError" | undefined;

  constructor(
    private readonly job: Job<unknown>,
    private readonly connection: Connection,
    lockMs: number,
  ) {
    ({ queueName: this.queue, id: this.id = "", name: this.name, data: this.data } = job);
    this.deliveries = job.attemptsStarted;
    this.crashes = { count: job.stalledCounter, afterMs: Number(job.progress) || 0 };
    this.hasParent = Boolean(job.parent);
    this.lock = { token: job.token ?? "", takenAt: job.processedOn ?? 0, durationMs: lockMs };
  }

  async renewLock(): Promise<boolean> {
    return (
      (await this.connection.use(() => this.job.extendLock(this.lock.token, this.lock.durationMs + LOCK_MARGIN_MS))) !==
      0
    );
  }

  saveData(data: object): Promise<void> {
    return this.job.updateData((this.data = data));
  }

  async release(): Promise<void> {
    await this.job.moveToWait(this.lock.token);
    this.putBack = "WaitingError";
  }

  async postpone(ms: number): Promise<void> {
    // Its time slice is over. Without a priority it would come back ahead of all that wait.
    if (this.job.opts.lifo && !this.job.priority) {
      await this.job.changePriority({ priority: bullPriorityOf(taskData.parse(this.data).priority) });
    }
    await this.job.moveToDelayed(Date.now() + Math.min(ms, LONGEST_DELAY_MS), this.lock.token);
    this.putBack = "DelayedError";
  }

  poll(ms: number): Promise<void> {
    return this.postpone(ms);
  }

  async waitForChildren(): Promise<boolean> {
    if (await this.job.moveToWaitingChildren(this.lock.token)) this.putBack = "WaitingChildrenError";
    return this.putBack !== undefined;
  }
}
