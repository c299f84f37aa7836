// An eager job is taken by the commit that adds it, for the worker that is there. It needs a slot of its queue like any other.
// A step's job passes on its own. A run's job borrows one for the run's first step, and stays active meanwhile.
import type { ActiveJob, Backlog, Consumers } from "../store/job-queue.js";
import { QUEUES } from "../store/keys.js";
import type { Clock } from "../util/timing.js";
import type { Slots } from "./slots.js";

/** How long a new run waits for a slot. */
const PATIENCE_MS = 500;
/** A run whose step takes longer is no reason to wait, and no longer keeps another run from starting. */
const QUICK_STEP_MS = 200;

interface Borrower {
  queue: string;
  steppedAt: number;
}

export class EagerJobs {
  /** The runs' jobs that have borrowed a slot, and those of them whose steps have all been quick. */
  private readonly borrowers = new Map<ActiveJob, Borrower>();
  private readonly quick = new Set<ActiveJob>();
  private readonly waiters = new Set<() => void>();
  private backlogs: Backlog[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly slots: ReadonlyMap<string, Slots>,
    readonly consumers: Consumers,
  ) {}

  /** Whether the run's job has a slot there, or gets one now. */
  borrow(job: ActiveJob, queue: string, capability: string): boolean {
    const slots = this.slots.get(queue);
    if (this.borrowers.has(job)) return slots?.reassign(job, capability) ?? false;
    // One run's job is kept for starting the runs whose steps have to queue.
    if (!slots?.admits(capability) || this.quick.size + 1 >= slots.size || !this.consumers.hasSpare(queue))
      return false;
    this.consumers.resize(queue, -1);
    this.borrowers.set(job, { queue, steppedAt: this.clock.monotonic() });
    this.quick.add(job);
    return slots.tryTake(job, capability);
  }

  noteStep(job: ActiveJob): void {
    const borrower = this.borrowers.get(job);
    if (borrower) borrower.steppedAt = this.clock.monotonic();
  }

  /** Undefined if waiting is of no use. A first step that queues would make the next run's queue too, and so on. */
  waitToBorrow(job: ActiveJob, queue: string, capability: string): Promise<void> | undefined {
    if (!this.isWorthWaiting(job, queue)) return undefined;
    return new Promise((resolve) => {
      const end = (): void => {
        callOff();
        this.waiters.delete(tryAgain);
        resolve();
      };
      const callOff = this.clock.after(PATIENCE_MS, end);
      const tryAgain = (): void => {
        if (this.borrow(job, queue, capability) || !this.isWorthWaiting(job, queue)) end();
      };
      this.waiters.add(tryAgain);
    });
  }

  /** Another run is about to give a slot back, or this workflow's own steps are in the way, and are getting fewer. */
  private isWorthWaiting({ name }: ActiveJob, queue: string): boolean {
    const slots = this.slots.get(queue);
    if (!slots || slots.size === 1) return false;
    const flows = this.backlogs.find((backlog) => backlog.queue === queue)?.flows ?? [];
    if (flows.length > 0) return slots.stillMs < QUICK_STEP_MS && flows.some(({ workflow }) => workflow === name);
    for (const other of this.quick) if (this.borrowers.get(other)?.queue === queue) return true;
    return false;
  }

  /** Several times a second. */
  review(backlogs: Backlog[]): void {
    this.backlogs = backlogs;
    const now = this.clock.monotonic();
    for (const [job, { steppedAt }] of this.borrowers) {
      if (now - steppedAt <= QUICK_STEP_MS || !this.quick.delete(job)) continue;
      this.slots.get(QUEUES.runs)?.release(job);
      this.consumers.resize(QUEUES.runs, 1);
    }
    this.lend();
  }

  /** For every job that ends. */
  release(job: ActiveJob): void {
    const queue = this.borrowers.get(job)?.queue;
    if (queue !== undefined) {
      this.borrowers.delete(job);
      if (!this.quick.delete(job)) this.consumers.resize(QUEUES.runs, -1);
      this.slots.get(queue)?.release(job);
      this.consumers.resize(queue, 1);
    }
    this.lend();
  }

  lend(): void {
    for (const tryAgain of this.waiters) tryAgain();
  }
}
