import type { Clock } from "../../util/timing.js";
/** Stands still until it is moved. */
export class SimulatedClock implements Clock {
  private readonly timers = new Set<{ at: number; callback: () => void }>();

  constructor(private time: number) {}

  now(): number {
    return this.time;
  }

  monotonic(): number {
    return this.time;
  }

  readonly after = (ms: number, callback: () => void): (() => void) => {
    const timer = { at: this.time + ms, callback };
    if (ms < Infinity) this.timers.add(timer);
    return () => void this.timers.delete(timer);
  };

  /** When the first timer is due. Infinity if there is none. */
  get next(): number {
    return [...this.timers].reduce((first, { at }) => Math.min(first, at), Infinity);
  }

  /** It fires no timer. */
  moveTo(time: number): void {
    this.time = Math.max(this.time, time);
  }

  /** False if none was due. */
  fireDue(): boolean {
    const due = [...this.timers].filter(({ at }) => at <= this.time);
    for (const timer of due) if (this.timers.delete(timer)) timer.callback();
    return due.length > 0;
  }
}
