// Times an execution. Time that its worker could not give it is left out: an outage of Redis, or a blocked event loop.
import type { Clock } from "../util/timing.js";

/** A shorter hold-up is part of ordinary work. */
const HOLD_UP_MS = 500;
const TICK_MS = 100;

/** Says for how long, in all, the event loop has been blocked. Returns the way to stop too. */
export function monitorEventLoop(isOver: () => boolean): () => number {
  let [total, tickedAt] = [0, performance.now()];
  const blockedMs = (): number => {
    const now = performance.now();
    if (now - tickedAt > HOLD_UP_MS + TICK_MS) total += now - tickedAt;
    tickedAt = now;
    return total;
  };
  const timer = setInterval(() => (isOver() ? clearInterval(timer) : void blockedMs()), TICK_MS).unref();
  return blockedMs;
}

export class Stopwatch {
  private readonly startedAt: number;
  private readonly blockedBefore: number;
  /** Settled when its time first runs out, or a handler that keeps blocking would never time out. */
  private blocked: number | undefined;
  private waited = 0;
  /** Its requests to Redis that have no answer yet, and since when it has had any. */
  private readonly requests = { open: 0, since: 0 };
  private callOff: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly blockedMs: () => number,
    private readonly limitMs: number,
    private readonly onTimeout: () => void,
  ) {
    this.startedAt = clock.monotonic();
    this.blockedBefore = blockedMs();
    this.check();
  }

  get elapsedMs(): number {
    const blocked = this.blocked ?? this.blockedMs() - this.blockedBefore;
    // The two may be the same time.
    return Math.max(0, this.clock.monotonic() - this.startedAt - Math.max(blocked, this.waited + this.waiting));
  }

  get isWaiting(): boolean {
    return this.requests.open > 0;
  }

  get isUp(): boolean {
    return this.elapsedMs >= this.limitMs;
  }

  async during<Result>(request: Promise<Result>): Promise<Result> {
    if (this.requests.open++ === 0) this.requests.since = this.clock.monotonic();
    try {
      return await request;
    } finally {
      if (this.requests.open === 1) this.waited += this.waiting;
      this.requests.open--;
    }
  }

  /** Returns how long it ran. */
  stop(): number {
    this.callOff?.();
    const { elapsedMs } = this;
    // No timer fires while a handler blocks.
    if (elapsedMs >= this.limitMs + 1) this.onTimeout();
    return elapsedMs;
  }

  private get waiting(): number {
    const ms = this.requests.open > 0 ? this.clock.monotonic() - this.requests.since : 0;
    return ms > HOLD_UP_MS ? ms : 0;
  }

  // A timeout is still met in its own millisecond, and timers fire a little early at times.
  private readonly check = (): void => {
    if (this.limitMs === Infinity) return;
    if (this.clock.monotonic() - this.startedAt > this.limitMs) this.blocked ??= this.blockedMs() - this.blockedBefore;
    const left = this.limitMs + 1 - this.elapsedMs;
    if (left <= 0) this.onTimeout();
    else this.callOff = this.clock.after(this.waiting > 0 ? Math.max(left, TICK_MS) : left, this.check);
  };
}
