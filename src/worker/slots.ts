// A worker's slots on one queue. No capability gets the last few, so one that hangs does not stop the others.
import type { ActiveJob } from "../store/job-queue.js";
import type { Clock } from "../util/timing.js";

/** With fewer slots than this, keeping one back would cost a lone workflow too much. */
const FEWEST_TO_SHARE = 5;
/** A capability leaves one slot free for each this many that it holds. */
const HELD_PER_RESERVED = 12;
/** How long a job waits here, rather than in the queue, where another worker could take it. */
const PATIENCE_MS = 1000;

export class Slots {
  private readonly holders = new Map<ActiveJob, string>();
  /** By capability: how many it holds, and when it last took one. */
  private readonly shares = new Map<string, { held: number; takenAt: number }>();
  private readonly waiters = new Set<{ job: ActiveJob; capability: string; answer: (isTaken: boolean) => void }>();
  /** Those that have jobs waiting in the queue. */
  private wanted: string[] = [];
  /** When work last had to wait. */
  private fullAt = -Infinity;
  private movedAt = -Infinity;

  /** @param isShared The queue has more than one capability. */
  constructor(
    private readonly clock: Clock,
    readonly size: number,
    private readonly isShared: boolean,
  ) {}

  /** False if none came free in time, or if the job is in the way of another capability's. */
  take(job: ActiveJob, capability: string): boolean | Promise<boolean> {
    if (this.tryTake(job, capability)) return true;
    this.fullAt = this.clock.monotonic();
    if (this.isWantedByOthers) return false;
    return new Promise((resolve) => {
      const answer = (isTaken: boolean): void => {
        callOff();
        this.waiters.delete(waiter);
        resolve(isTaken);
      };
      const callOff = this.clock.after(PATIENCE_MS, () => answer(false));
      const waiter = { job, capability, answer };
      this.waiters.add(waiter);
    });
  }

  /** How long ago a step last ended in one of them. */
  get stillMs(): number {
    return this.clock.monotonic() - this.movedAt;
  }

  /** For the next step of the job's run. False if the job has no slot, or that capability may have no more. */
  reassign(job: ActiveJob, capability: string): boolean {
    const before = this.holders.get(job);
    if (before === undefined) return false;
    this.movedAt = this.clock.monotonic();
    if (before === capability) return true;
    this.count(job, null);
    const isAdmitted = this.admits(capability);
    this.count(job, isAdmitted ? capability : before);
    return isAdmitted;
  }

  release(job: ActiveJob): void {
    this.movedAt = this.clock.monotonic();
    this.count(job, null);
    for (const waiter of this.waiters) if (this.tryTake(waiter.job, waiter.capability)) waiter.answer(true);
  }

  noteBacklog(capabilities: string[]): void {
    this.wanted = capabilities;
    if (capabilities.length > 0) this.fullAt = this.clock.monotonic();
    if (this.isWantedByOthers) this.dismissWaiters();
  }

  dismissWaiters(): void {
    for (const { answer } of this.waiters) answer(false);
  }

  /** The capabilities that hold many of the slots, and have freed none for a while, though work waits. */
  stalled(): { capability: string; slots: number; idleMs: number }[] {
    const now = this.clock.monotonic();
    if (now - this.fullAt > 3 * PATIENCE_MS) return [];
    return [...this.shares]
      .map(([capability, { held, takenAt }]) => ({ capability, slots: held, idleMs: now - takenAt }))
      .filter(
        ({ capability, slots, idleMs }) => slots > this.size / 4 && !this.admits(capability) && idleMs >= PATIENCE_MS,
      );
  }

  private get isWantedByOthers(): boolean {
    return this.wanted.some((capability) => this.admits(capability));
  }

  admits(capability: string): boolean {
    const held = this.isShared && this.size >= FEWEST_TO_SHARE ? (this.shares.get(capability)?.held ?? 0) : 0;
    return this.size - this.holders.size > Math.ceil(held / HELD_PER_RESERVED);
  }

  tryTake(job: ActiveJob, capability: string): boolean {
    if (this.admits(capability)) this.count(job, capability);
    return this.holders.has(job);
  }

  private count(job: ActiveJob, capability: string | null): void {
    const before = this.holders.get(job);
    const left = before === undefined ? undefined : this.shares.get(before);
    if (before !== undefined && left && --left.held === 0) this.shares.delete(before);
    this.holders.delete(job);
    if (capability === null) return;
    this.holders.set(job, capability);
    this.shares.set(capability, {
      held: (this.shares.get(capability)?.held ?? 0) + 1,
      takenAt: this.clock.monotonic(),
    });
  }
}

/** What runs' own jobs hold their slots for. */
export const INLINE_STEPS = "inline steps";
