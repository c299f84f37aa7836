import type { Logger } from "pino";
import type { StepContext } from "../handlers.js";
import type { Context } from "../run/tasks/assignments.js";
import type { Tools } from "../worker/tools.js";

/** The signal and the logger are made on first use. Getters in an object literal would double the time spent in GC. */
export class HandlerContext implements StepContext {
  readonly runId: string;
  readonly step: string;
  readonly attempt: number;
  readonly idempotencyKey: string;
  readonly progress: StepContext["progress"];
  readonly recordEffect: StepContext["recordEffect"];
  declare readonly signal: AbortSignal;
  declare readonly log: Logger;
  readonly #tools: Tools;
  #log: Logger | undefined;

  // Its own members, so that `{ ...ctx }` has them.
  static readonly #lazy: PropertyDescriptorMap = {
    signal: {
      enumerable: true,
      get(this: HandlerContext) {
        return this.#tools.cancellation.signal;
      },
    },
    log: {
      enumerable: true,
      get(this: HandlerContext) {
        return (this.#log ??= this.#tools.log());
      },
    },
  };

  constructor({ runId, step, attempt, key }: Context, tools: Tools) {
    this.runId = runId;
    this.step = step;
    this.attempt = attempt;
    this.idempotencyKey = key;
    this.progress = tools.progress;
    this.recordEffect = tools.recordEffect;
    this.#tools = tools;
    Object.defineProperties(this, HandlerContext.#lazy);
  }
}
