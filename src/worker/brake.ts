import { Stop } from "../agents/protocol.js";

/** Stops one execution. An `AbortSignal` costs as much as a cheap step, so one is made only if it is asked for. */
export class Cancellation {
  why: Stop["why"] | null = null;
  private controller: AbortController | undefined;
  private readonly waiting: ((nothing: null) => void)[] = [];

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.why) this.controller.abort(new Stop(this.why));
    return this.controller.signal;
  }

  pull(why: Stop["why"]): void {
    if (this.why) return;
    this.why = why;
    for (const giveUp of this.waiting) giveUp(null);
    this.controller?.abort(new Stop(why));
  }

  /** Null if it is pulled first. */
  unlessPulled<Value>(promise: Promise<Value>): Promise<Value | null> {
    return new Promise((resolve, reject) => {
      if (this.why) resolve(null);
      this.waiting.push(resolve);
      promise.then(resolve, reject);
    });
  }
}
