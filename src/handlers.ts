// What a handlers module is made of. This file is all that such a module loads of invoq.
import type { Logger } from "pino";
import type { z } from "zod";
import type { Risk } from "./language/model.js";
import type { MandateRequest } from "./run/tasks/assignments.js";
import type { Json, JsonObject } from "./util/json.js";
import type { Duration } from "./util/options.js";

export interface StepContext {
  runId: string;
  /** The step's `store_as`. */
  step: string;
  /** From 1. */
  attempt: number;
  /** The same for a step and its compensation, across the retries of an idempotent step, and after `not_happened`. */
  idempotencyKey: string;
  /** Aborted on a timeout, a cancellation, or when the worker has to let go of the step. */
  signal: AbortSignal;
  log: Logger;
  /** Adds a line to the run's trace, for whoever is watching. */
  progress: (update: unknown) => Promise<void>;
  /** Stores what is about to be done, for the compensation. It rejects if the step may no longer act. */
  recordEffect: (effect: unknown) => Promise<void>;
}

export interface Compensation<Input, Output> {
  input: Input;
  /** Null when it is not known. */
  output: Output | null;
  /** What the step gave to `recordEffect`, in order. */
  effects: Json[];
  /** Null if the step itself succeeded. */
  error: { code: string; message: string } | null;
}

export interface Doubt<Input> {
  input: Input;
  /** What the step gave to `recordEffect`, in order. */
  effects: Json[];
  /** How the attempt ended. `code` is `outcome_unknown` for a lost worker, `timeout`, `cancelled` or `handler_error`. */
  error: { code: string; message: string };
  startedAt: Date;
}

export type Verdict<Output> = { outcome: "happened"; output: Output } | { outcome: "not_happened" | "unknown" };

/** As a method, so that any capability is a `Handler`. */
type Compensate<Input, Output> = { undo(what: Compensation<Input, Output>, ctx: StepContext): unknown }["undo"];

/** `Given` is what its input schema takes, before any default or transform. */
export interface Capability<Input = JsonObject, Output = unknown, Given = unknown> {
  /** A new id, or one of the standard's. */
  id: string;
  domain?: string;
  input?: z.ZodType<Input, Given>;
  output?: z.ZodType<Output>;
  /** For approvers of code that calls it, and for a model that has it as a tool. */
  description?: string;
  risk?: Risk;
  /** Its steps are effects. `compensate` and `reconcile` imply it. */
  mutation?: boolean;
  requiresApproval?: boolean;
  requiresCheckpoint?: boolean;
  /** It may be delivered again, with the same `idempotencyKey`. */
  idempotent?: boolean;
  /** Which workers take it. */
  queue?: string;
  /** It runs inside the job that reached it, with no job of its own. For cheap steps. */
  inline?: boolean;
  /** How many of its steps run at once, on all workers together. */
  concurrency?: number | { limit: number; key?: LimitKey<Input> };
  /** How many of its steps start in any such time, on all workers together. */
  rateLimit?: { max: number; per: Duration; key?: LimitKey<Input> };
  /**
   * How often `compensate` is tried in all, and the first pause, which doubles from `1s`. Without `max`, five quick
   * attempts are followed by an alert, and by one a minute for a day.
   */
  rollbackRetry?: { max?: number; backoff?: Duration };
  /** Without it, this only declares a capability that other workers serve. */
  run?(input: Input, ctx: StepContext): Output | Promise<Output>;
  /**
   * Undoes `run`. It must be safe to repeat, and safe if `run` never got as far as acting. `false` says that the effect
   * may stand, and that nobody need be told.
   */
  compensate?: false | Compensate<Input, Output>;
  /** Finds out whether an attempt whose outcome is unknown has happened. It must change nothing. */
  reconcile?(doubt: Doubt<Input>, ctx: StepContext): Verdict<NoInfer<Output>> | Promise<Verdict<NoInfer<Output>>>;
}

/** Decides for steps whose approver is `{kind: standing_mandate, mandate_ref: <mandate>}`. */
export interface Mandate {
  mandate: string;
  queue?: string;
  /** `unavailable`, like a throw, says that the mandate does not cover the step. */
  decide?(request: MandateRequest, ctx: StepContext): MandateDecision | Promise<MandateDecision>;
}

export type { MandateRequest };
export type MandateDecision = "approved" | "rejected" | "unavailable";

export type Handler = Capability<unknown> | Mandate | { kind: "workflow"; id: string };

/** What an agent is sent. */
export type AgentRequest<Input = JsonObject> = JsonObject & {
  call_id: string;
  run_id: string;
  agent_id: string;
  task: string;
  input: Input;
  deadline: string;
  /** Set where the agent `serves` the step's capability. The reply has to fit the schema. */
  capability?: string;
  domain?: string | null;
  output_schema?: JsonObject;
};

/** What undoes a call. `output` is null when it is not known, and `error` if the call itself succeeded. */
export type RollbackRequest<Input = JsonObject, SideEffect = Json> = AgentRequest<Input> & {
  output: Json;
  error: { error_code: string; error_message: string } | null;
  side_effects: SideEffect[];
};

/** The second argument of a `function` agent. */
export type AgentContext = Pick<StepContext, "signal" | "idempotencyKey" | "recordEffect">;

/** Only adds types: a plain object works as well. */
export function defineCapability<Input = JsonObject, Output = unknown, Given = unknown>(
  capability: Capability<Input, Output, Given>,
): Capability<Input, Output, Given> {
  return capability;
}

export function defineMandate(mandate: Mandate): Mandate {
  return mandate;
}

/** An error that tells invoq more than that the step failed. */
export class StepError extends Error {
  override readonly name = "StepError";
  /** False says that retrying is pointless. */
  readonly retry: boolean;
  /** False says that nothing happened, so nothing needs undoing. */
  readonly acted: boolean;
  /** If the step is retried, then not before this: a duration such as `30s`, or a time. */
  readonly retryAfter: Duration | Date | undefined;

  constructor(
    message: string,
    options: { retry?: boolean; acted?: boolean; retryAfter?: Duration | Date | undefined; cause?: unknown } = {},
  ) {
    super(message, options);
    this.retry = options.retry ?? true;
    this.acted = options.acted ?? true;
    this.retryAfter = options.retryAfter;
  }
}

/** Each key has the whole limit to itself. It is given the step's input as that is stored, before the schema's defaults. */
type LimitKey<Input> = { of(input: Input): string | number | null | undefined }["of"];
