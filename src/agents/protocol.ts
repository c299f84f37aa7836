// What every way of reaching an agent has in common. A protocol moves one request and one reply, and judges neither.
import type { Path } from "../language/diagnostic.js";
import type { Json, JsonObject } from "../util/json.js";
import type { TraceParent } from "../util/tracing.js";

export interface Control {
  /** Its reason is a `Stop`. */
  signal: AbortSignal;
  /** The same whenever the same request is sent again. */
  idempotencyKey: string;
  traceParent?: TraceParent | null;
  recordEffect: (effect: unknown) => Promise<void>;
}

export class Stop extends Error {
  constructor(readonly why: "timeout" | "cancelled" | "lock_lost" | "shutdown" | "uncaught_error") {
    super(`the step was stopped: ${why.replace("_", " ")}`);
  }
}

export interface Content {
  body: Json;
  /** The reply as it came, if it could not be read as JSON. */
  text?: string | undefined;
}

export type Reply =
  /** `accepted`: the result comes later. */
  | (Content & { kind: "ok" | "accepted" })
  /** The agent answered that it succeeded, with a body that cannot be used. */
  | (Trouble & { kind: "unusable"; isTooLarge: boolean })
  /** The agent answered that it failed, or broke the protocol. The rest is as in `StepError`. */
  | (Trouble & { kind: "error"; retry?: boolean; acted?: boolean; retryAfterMs?: number | undefined })
  /** It is certain that the request never reached the agent. `refused`: it could never be sent as it is. */
  | (Trouble & { kind: "unreachable" | "refused" })
  /** The request may have arrived, and no answer did. `late` is the answer, should one still come. */
  | (Trouble & { kind: "lost"; late?: Promise<Reply> });

interface Trouble extends Partial<Content> {
  /** Uncut, since a secret is only recognised whole. */
  message: string;
  /** The end of what a program wrote there. */
  stderr?: string;
}

/** Never rejects. Once the signal is aborted it settles as soon as it has stopped all that it can. */
export type Send = (request: JsonObject, control: Control) => Promise<Reply>;

export interface Endpoints {
  call: Send;
  rollBack: Send | null;
  /** Asks whether a call has happened. */
  status?: Send | null;
  /** Asks whether a call is still being worked on. */
  probe?: Send;
}

/** A fault in an entry that only shows when a worker prepares to use it. */
export class BadSetting extends Error {
  constructor(
    readonly path: Path,
    message: string,
    readonly fix: string,
  ) {
    super(message);
  }
}
