import type { Clock } from "../../util/timing.js";

interface Timer {
  at: number;
  /** Gone once it has been called off. */
  callback: (() => void) | undefined;
}

/** Stands still until it is moved. */
export class SimulatedClock implements Clock {
  /** The next to fire is last. */
  private readonly timers: Timer[] = [];

  constructor(private time: number) {}

  now(): number {
    return this.time;
  }

  monotonic(): number {
    return this.time;
  }

  readonly after = (ms: number, callback: () => void): (() => void) => {
    const timer: Timer = { at: this.time + Math.max(ms, 0), callback };
    if (ms < Infinity) this.timers.splice(this.timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => (timer.callback = undefined);
  };

  /** When the first timer is due. Infinity if there is none. */
  get next(): number {
    const { timers } = this;
    timers.length = timers.findLastIndex(({ callback }) => callback) + 1;
    return timers.at(-1)?.at ?? Infinity;
  }

  /** It fires no timer. */
  moveTo(time: number): void {
    this.time = Math.max(this.time, time);
  }

  /** False if none was due. */
  fireDue(): boolean {
    if (this.next > this.time) return false;
    const due = this.timers.splice(this.timers.findLastIndex(({ at }) => at > this.time) + 1);
    for (const timer of due.reverse()) timer.callback?.();
    return true;
  }
}
