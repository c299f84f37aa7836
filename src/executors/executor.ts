// An executor carries out one assignment. It says first on which terms, so that the worker can claim the task.
import { z } from "zod";
import type { Logger } from "pino";
import type { CallOutcome } from "../agents/agent.js";
import type { StepContext } from "../handlers.js";
import type { Tool } from "../project/tools.js";
import type { JsonObject } from "../util/json.js";
import type { Elsewhere, Tally } from "../run/tallies.js";
import type { Claim } from "../run/tasks/claims.js";
import { NOT_HAPPENED, type Failed, type StricterFlag, type Succeeded } from "../run/tasks/outcomes.js";
import type { TraceParent } from "../util/tracing.js";

export interface Executor {
  kind: "ready";
  /** Null for work that may simply be done again. */
  claim: Omit<Claim, "token"> | null;
  /** From its start. Infinity is no limit. */
  timeoutMs: number;
  /** Set if it has to be admitted first. */
  limits?: Limits | undefined;
  /** Of an undo: why this worker's handler cannot take it, though another's may. Never rejects. */
  whyUnfit?: () => Promise<string | null>;
  /** Never rejects. */
  execute: (tools: Tools) => Promise<CallOutcome>;
}

export interface Limits {
  /** Whose they are: an agent's id, or a name for a handler. */
  limiter: string;
  runId: string;
  /** Tells it from the run's other executions there. */
  number: number | undefined;
  deadline: number;
  concurrency: number | undefined;
  rate: { max: number; per: number } | undefined;
  /** Given the status that an operator has set for the agent. */
  refusal?: (status: string) => Failed | null;
}

/** An outcome needs no execution. `unserved`: this worker lacks something that another may have. */
export type Selection = Executor | Succeeded | Failed | { kind: "unserved"; why: string };

/** What the worker lends an executor. */
export interface Tools extends Pick<StepContext, "progress" | "recordEffect"> {
  cancellation: { readonly signal: AbortSignal };
  log: () => Logger;
  traceParent: TraceParent | null;
  forModel: () => ModelTools;
}

/** What the turn of an agent's model needs beyond that. */
export interface ModelTools {
  tools: Tool[];
  past: () => Promise<Past>;
  /** Records what the conversation has used, with the calls that it is about to make. */
  tally: (tally: Tally) => Promise<Elsewhere>;
  /** Passes text on to whoever is watching the run, unless it is a sub-agent's. It is not stored. */
  write: (text: string) => void;
  flush: () => Promise<void>;
  countTokens: (agent: string, usage: { inputTokens: number; outputTokens: number }) => void;
}

export interface Past {
  /** The steps of the same capability that its function has had done. */
  turns: { input: JsonObject; output: JsonObject }[];
  /** The names of its calls that have failed, and left an effect that may stand. */
  inDoubt: string[];
}

export interface ModelContext extends StepContext {
  readonly model: ModelTools;
}

/** For work that may simply be done again. */
export function withoutClaim(timeoutMs: number, execute: Executor["execute"]): Executor {
  return { kind: "ready", claim: null, timeoutMs, execute };
}

export function tooStrict(what: string, stricter: StricterFlag): Failed {
  const message = `this worker's ${what} is stricter about '${stricter}' than the catalog version that the run started on`;
  return { kind: "failure", reason: "refused", message, retry: false, acted: false, isDefect: true, stricter };
}

export const RECONCILE_TIMEOUT_MS = 30_000;

export const verdict = z.union(
  [
    z.object({ outcome: z.literal("happened"), output: z.unknown().optional() }),
    z.object({ outcome: z.enum([NOT_HAPPENED, "unknown"]) }),
  ],
  'give { outcome: "happened", output }, { outcome: "not_happened" } or { outcome: "unknown" }',
);

/** @param asked What was asked, for the message. */
export function withoutOutput(outcome: "not_happened" | "unknown", asked: string): Failed {
  const reason = outcome === NOT_HAPPENED ? outcome : "outcome_unknown";
  return { kind: "failure", reason, message: `${asked} answers "${outcome}"`, retry: true, acted: false };
}
