// A worker has a lease on each job that it has taken. It lasts while the queue upholds it, the task is wanted,
// its deadline has not passed, and the worker is not shutting down. Code learns of its end from `cancellation`, and a
// commit from the guard of the job's lease.
import { Stop } from "../agents/protocol.js";
import type { InlineOwner } from "../run/tasks/task.js";
import type { ActiveJob } from "../store/job-queue.js";
import { addressOf } from "../store/keys.js";
import type { RunStore } from "../store/run-store.js";
import type { Stopwatch } from "./stopwatch.js";

export class Lease {
  /** That of the current execution. A lease goes on to eager and inline steps, and each has its own. */
  cancellation = new Cancellation();
  /** The execution may change the world, so a closing worker gives it the whole grace period. */
  acts = false;
  /** That of the current execution, while it runs. */
  stopwatch: Stopwatch | undefined;
  /** The job that it has now: the one that was delivered, or an eager one that has followed. */
  job: ActiveJob;
  /** The eager job that a commit on its way may give it. */
  nextJob: ActiveJob | undefined;
  /** Marks the inline steps that run under this lease. */
  readonly id: string;

  constructor(
    private readonly store: RunStore,
    readonly delivered: ActiveJob,
    readonly runId: string,
    public task: number | null,
  ) {
    this.job = delivered;
    this.id = store.ids.token();
  }

  get owner(): InlineOwner {
    return { id: this.id, address: addressOf(this.job), lock: this.job.lease.token };
  }

  /** Stops the current execution. */
  revoke(why: Stop["why"]): void {
    // Another worker's sweep may be the first to see the run's deadline pass.
    this.cancellation.cancel(why === "cancelled" && this.stopwatch?.isUp ? "timeout" : why);
  }

  /** What stops the next execution must not abort the signal of one that has finished. */
  moveOn(): void {
    if (!this.cancellation.why) this.cancellation = new Cancellation();
  }

  /** After a pause or an outage, the job may be another worker's by now, and its effect undone before it starts. */
  get isInDoubt(): boolean {
    return this.job.lease.ageMs() > this.job.lease.durationMs / 2;
  }

  /** Renews it, or finds that it is lost. */
  async renew(): Promise<void> {
    const { lease } = this.job;
    const askedAt = lease.ageMs();
    if (!(await lease.renew())) this.revoke("lock_lost");
    // An answer that is as old as a lease says nothing.
    else if (!this.cancellation.why && lease.ageMs() - askedAt >= lease.durationMs) await this.renew();
  }

  async isHeld(): Promise<boolean> {
    return (await this.store.jobs.leaseOf(this.job)) === this.job.lease.token;
  }
}

/** Stops one execution. An `AbortSignal` costs as much as a cheap step, so one is made only if it is asked for. */
export class Cancellation {
  why: Stop["why"] | null = null;
  /** Runs the signal's listeners, which are the handler's code. */
  asHandler = (abort: () => void): void => abort();
  private controller: AbortController | undefined;
  private readonly waiting: ((nothing: null) => void)[] = [];

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.why) this.controller.abort(new Stop(this.why));
    return this.controller.signal;
  }

  cancel(why: Stop["why"]): void {
    if (this.why) return;
    this.why = why;
    for (const giveUp of this.waiting) giveUp(null);
    this.asHandler(() => this.controller?.abort(new Stop(why)));
  }

  /** Null if the execution is stopped first. */
  unlessCancelled<Value>(promise: Promise<Value>): Promise<Value | null> {
    return new Promise((resolve, reject) => {
      if (this.why) resolve(null);
      this.waiting.push(resolve);
      promise.then(resolve, reject);
    });
  }
}
