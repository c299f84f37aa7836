// Renews a worker's locks, and takes over the jobs of workers that have gone silent.
import { setTimeout as sleep } from "node:timers/promises";
import { Worker as Thread } from "node:worker_threads";
import { messageOf } from "../errors.js";
import { renewalIntervalOf, renewAndRequeue, type LockTerms } from "../store/bullmq/locks.js";
import type { ActiveJob } from "../store/job-queue.js";
import type { RedisStore } from "../store/redis/store.js";
import { PACKAGE } from "../util/package.js";
import type { WorkerContext } from "./context.js";
import type { WatchdogData } from "./watchdog.js";

export class LockKeeper {
  private readonly jobs = new Set<ActiveJob>();
  /** How many renewals have succeeded. The watchdog reads it. */
  private readonly renewals = new Int32Array(new SharedArrayBuffer(4));

  constructor(
    private readonly worker: WorkerContext<RedisStore>,
    private readonly leaseMs: number,
  ) {}

  /** Keeps a job's lock for as long as it is being processed. One whose delivery got lost on the way lapses. */
  keeping(process: (job: ActiveJob) => Promise<void>): typeof process {
    return async (job) => {
      this.jobs.add(job);
      try {
        await process(job);
      } finally {
        this.jobs.delete(job);
      }
    };
  }

  /** Returns the way to stop. */
  start(consumers: { id: string; name: string }[]): () => void {
    const { keys } = this.worker.store;
    const queues = consumers.map(({ name }) => keys.queue(name));
    const terms = { contact: keys.contact, queues, leaseMs: this.leaseMs };
    const stop = new AbortController();
    void this.renewUntil(stop.signal, terms);
    const ids = consumers.map(({ id }) => id);
    // Only with a plain URL is it sure to connect as this thread has. The trial has a thread of its own, which frees its memory.
    const { target } = this.worker.store.connection;
    const isPlain = typeof target === "string" && target.startsWith("redis:");
    const threads = [this.startWatchdog(terms, ids), isPlain ? undefined : this.startWatchdog(terms, ids, true)];
    return () => {
      stop.abort();
      for (const thread of threads) void thread?.terminate();
    };
  }

  private async renewUntil(signal: AbortSignal, terms: LockTerms): Promise<void> {
    const { worker, renewals } = this;
    while (!signal.aborted) {
      try {
        const locks = [...this.jobs].map((job) => ({ key: worker.store.keys.lock(job), token: job.lock.token, job }));
        const lost = await renewAndRequeue(worker.store.connection, terms, locks, renewals[0] === 0);
        Atomics.add(renewals, 0, 1);
        worker.revoke("lock_lost", (lease) => lost.some(({ job }) => job === lease.job));
      } catch (error) {
        worker.warn(error);
      }
      await sleep(renewalIntervalOf(this.leaseMs), undefined, { signal }).catch(() => undefined);
    }
  }

  private startWatchdog(terms: LockTerms, consumers: string[], isTrial = false): Thread | undefined {
    const { worker, renewals } = this;
    const target = withoutFunctions(worker.store.connection.target);
    const intervalMs = renewalIntervalOf(this.leaseMs);
    const data: WatchdogData<unknown> = { terms, consumers, renewals, target, intervalMs, isTrial };
    const warn = (error: unknown): void =>
      worker.warn(
        `the watchdog cannot renew leases (${messageOf(error)}), so a handler that blocks can cost this worker its steps`,
      );
    // Without the loaders and hooks that this process was started with.
    const { NODE_OPTIONS, ...env } = process.env;
    try {
      const thread = new Thread(new URL("dist/worker/watchdog.js", PACKAGE), { workerData: data, execArgv: [], env });
      thread.on("error", warn).on("message", warn).unref();
      return thread;
    } catch (error) {
      warn(error);
      return undefined;
    }
  }
}

/** No function can be sent to a thread, so it connects with ioredis's defaults for those options. */
function withoutFunctions(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutFunctions);
  if (!(value instanceof Object) || Object.getPrototypeOf(value) !== Object.prototype) return value;
  const data = Object.entries(value).filter(([, member]) => typeof member !== "function");
  return Object.fromEntries(data.map(([key, member]) => [key, withoutFunctions(member)]));
}
