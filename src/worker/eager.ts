// An eager job is taken by the commit that adds it, for the worker that is there. It needs a slot of its queue like any other.
// A step's job passes on its own. A run's job borrows one for the run's first step, and stays active meanwhile.
import type { ActiveJob, Consumers } from "../store/job-queue.js";
import type { Clock } from "../util/timing.js";
import type { Slots } from "./slots.js";

/** How long a new run waits for a slot, and how lately a step must have ended there for that to be worth it. */
const PATIENCE_MS = 500;
const TURNOVER_MS = 100;

export class EagerJobs {
  /** The runs' jobs that have borrowed a slot, with its queue. */
  private readonly borrowers = new Map<ActiveJob, string>();
  private readonly waiters = new Set<() => void>();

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
    if (!slots?.admits(capability) || this.borrowers.size + 1 >= slots.size || !this.consumers.borrow(queue))
      return false;
    this.borrowers.set(job, queue);
    return slots.tryTake(job, capability);
  }

  /** Undefined if waiting is of no use. A first step that queues would make the next run's queue too, and so on. */
  waitToBorrow(job: ActiveJob, queue: string, capability: string): Promise<void> | undefined {
    const slots = this.slots.get(queue);
    if (!slots || slots.size === 1 || slots.stillMs > TURNOVER_MS) return undefined;
    return new Promise((resolve) => {
      const end = (): void => {
        callOff();
        this.waiters.delete(tryAgain);
        resolve();
      };
      const callOff = this.clock.after(PATIENCE_MS, end);
      const tryAgain = (): void => {
        if (this.borrow(job, queue, capability)) end();
      };
      this.waiters.add(tryAgain);
    });
  }

  /** For every job that ends. */
  release(job: ActiveJob): void {
    const queue = this.borrowers.get(job);
    if (queue !== undefined) {
      this.borrowers.delete(job);
      this.slots.get(queue)?.release(job);
      this.consumers.giveBack(queue);
    }
    this.lend();
  }

  lend(): void {
    for (const tryAgain of this.waiters) tryAgain();
  }
}
