// What every way of reaching an agent has in common. A protocol moves one request and one reply, and judges neither.
import type { Json, JsonObject } from "../language/json.js";

export interface Control {
  /** Its reason is a `Stop`. */
  signal: AbortSignal;
  /** The same whenever the same request is sent again. */
  idempotencyKey: string;
  recordEffect: (effect: unknown) => Promise<void>;
}

export class Stop extends Error {
  constructor(readonly why: "timeout" | "cancelled" | "lock_lost" | "shutdown") {
    super(`the step was stopped: ${why.replace("_", " ")}`);
  }
}

export type Reply =
  /** `accepted`: the result comes later. */
  | { kind: "ok" | "accepted"; body: Json }
  /** The agent answered that it failed, or answered something unusable. */
  | { kind: "error"; message: string; body?: Json }
  /** It is certain that the request never reached the agent. */
  | { kind: "unreachable"; message: string }
  /** The request may have arrived, and no answer did. `late` is the answer, should one still come. */
  | { kind: "lost"; message: string; late?: Promise<Reply> };

/** Never rejects. Once the signal is aborted it settles promptly, having stopped all that it can. */
export type Send = (request: JsonObject, control: Control) => Promise<Reply>;

export interface Endpoints {
  call: Send;
  rollBack: Send | null;
  /** Asks whether a call is still being worked on. */
  probe?: Send;
}
