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
