// Matches an assignment with what this worker can do, and says on which terms it would do it.
import type { CallOutcome } from "../agents/agent.js";
import type { LockHolder } from "../run/run.js";
import type { Safety } from "../run/tasks/assignments.js";
import type { Claim } from "../run/tasks/claims.js";
import type { Failed, Succeeded } from "../run/tasks/outcomes.js";
import type { RunStore } from "../store/run-store.js";
import type { Tools } from "../worker/tools.js";

export interface Executor {
  kind: "ready";
  /** Null for work that may simply be done again. */
  claim: Omit<Claim, "token"> | null;
  deadline: number | null;
  /** Asks whether it may start now. The answer is a refusal, or how long to wait: 0 has taken a place. */
  admit?: (store: RunStore, asker: LockHolder) => Promise<Failed | number>;
  /** Gives up that place, or its turn, if the task has gone meanwhile. */
  withdraw?: (store: RunStore) => Promise<void>;
  /** Never rejects. */
  execute: (tools: Tools) => Promise<CallOutcome>;
}

/** An outcome needs no execution. `unserved`: this worker lacks something that another may have. */
export type Offer = Executor | Succeeded | Failed | { kind: "unserved"; why: string };

/** The flag on which this worker is stricter than the version that the run is on, if there is one. */
export function stricterFlag(own: Partial<Safety>, run: Safety): string | undefined {
  const raised = (["mutation", "requiresApproval", "requiresCheckpoint"] as const).find(
    (flag) => own[flag] && !run[flag],
  );
  return raised ?? (run.effect && run.idempotent && !own.idempotent ? "idempotent" : undefined);
}

export function tooStrict(what: string, flag: string): Failed {
  const message = `this worker's ${what} is stricter about '${flag}' than the catalog version that the run started on; start a new run`;
  return { kind: "failure", reason: "refused", message, retry: false, acted: false };
}
