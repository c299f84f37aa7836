// How an execution can end.
import type { Thrown } from "../../engine/faults.js";
import type { Json } from "../../util/json.js";

interface Aside {
  sideEffects?: Json[];
  handoff?: string;
  /** Of an undo: see `reportUndo`. */
  partly?: boolean;
}

export interface Succeeded extends Aside {
  kind: "success";
  output: Json;
}

export type StricterFlag = "mutation" | "requiresApproval" | "requiresCheckpoint" | "idempotent";

export interface Failed extends Aside {
  kind: "failure";
  reason: string;
  message: string;
  /** False when another attempt would be pointless. */
  retry: boolean;
  /** The least pause before another. */
  retryAfterMs?: number | undefined;
  /** False when it is certain that nothing happened. */
  acted: boolean;
  output?: Json;
  thrown?: Thrown | undefined;
  /** The cause is a bug, or a limit of invoq's. That is no reason to fail the step, or to undo anything. */
  isDefect?: boolean;
  /** It may just as well be bad data, so it counts as a bug only where failing could undo something. */
  mayBeDefect?: boolean;
  /** Of a `reconcile`: it is the effect itself that has ended so. */
  isFinal?: boolean;
  /** The flag on which the worker is stricter than the run. */
  stricter?: StricterFlag;
  /** For the log only. */
  stack?: string[] | undefined;
}

/** The agent has taken the call, and its result comes later. */
export interface Accepted extends Aside {
  kind: "accepted";
  output: Json;
}

export type Outcome = Succeeded | Failed | Accepted;

const NO_WORD = new Set(["outcome_unknown", "timeout", "cancelled"]);

/** Whether it ended before the other side had answered. */
export function isUnknown(outcome: Outcome): boolean {
  return outcome.kind === "failure" && NO_WORD.has(outcome.reason);
}

/** The reason with which a `reconcile` says so. */
export const NOT_HAPPENED = "not_happened";

const BROKEN =
  /^(ECONNRESET|ECONNABORTED|EPIPE|ETIMEDOUT|UND_ERR_(SOCKET|\w+_TIMEOUT)|TimeoutError|\w*ConnectionError)$/;

/** Whether no answer came, so that the other side has not refused. */
export function wasUnanswered({ reason, thrown }: Pick<Failed, "reason" | "thrown">): boolean {
  const isBroken = (error: Thrown | undefined): boolean =>
    error !== undefined && (BROKEN.test(String(error.code)) || BROKEN.test(error.name) || isBroken(error.cause));
  return NO_WORD.has(reason) || isBroken(thrown);
}

/** It has succeeded, though its output may have been refused. */
export function hasSucceeded(outcome: Outcome): boolean {
  return (
    outcome.kind === "success" ||
    (outcome.kind === "failure" && outcome.reason === "invalid_output" && !!outcome.isDefect)
  );
}
