// What the engine asks of its host (the standard's word for what embeds it: here, `run/`),
// and what the host answers. The names are the standard's, except for the last four.
import type { Json, JsonObject } from "../util/json.js";
import type { Failure, Fault, Thrown } from "./faults.js";

export type Request =
  | { kind: "InvokeCapability"; key: number; replaces: string | null }
  | { kind: "CreateCheckpoint"; failureMode: number | null }
  | { kind: "Rollback"; checkpointId: string; failureMode: number | null }
  | { kind: "RequestApproval"; approver: "human" | "standing_mandate"; digest: string; seal: string }
  | { kind: "RecheckSource" }
  | { kind: "AwaitEvent"; correlate: JsonObject; acceptFrom: string[] | null; dropped: Record<string, number> }
  | { kind: "Sleep"; until: number; reason: "delay" | "backoff" }
  /**
   * An attempt that may have acted has failed. The host undoes it before the step is retried or recovered.
   * `restarting`: it was an earlier pass, which a sibling has made start over. The host may answer with its output.
   * `trail`: what has failed is a transaction, with that trail.
   */
  | { kind: "Unwind"; retrying: boolean; restarting?: true; trail?: string }
  /** The oldest message of one of these types that has been sent to the run. */
  | { kind: "AwaitMessage"; types: string[] }
  /** One run of the step's workflow for each of its items. */
  | { kind: "FanOut" }
  /** invoq itself objects to the step. The host may answer with an output, or have it tried again. */
  | { kind: "Suspend"; fault: Fault };

/** The standard's actions count up from 1. An `Unwind` has a negative id, so that it uses none of theirs. */
export type Action = Request & { id: number };
export type ActionOf<Kind extends Action["kind"]> = Extract<Action, { kind: Kind }>;

export interface Decision {
  kind: "Decision";
  id: string;
  decision: string;
  approvers: string[];
  digest: string;
  note?: string;
  /** The fields that the approvers have edited. */
  set?: JsonObject | undefined;
}

export interface HostError {
  kind: "Error";
  code: string;
  message: string;
  reason?: string;
  /** Another attempt would be pointless. */
  final?: boolean;
  retryAfterMs?: number | undefined;
  /** Nothing has refused the attempt, so it gets a retry even if the step has none. */
  deservesRetry?: boolean;
  /** It is invoq that objects, and no attempt has been made. */
  isObjection?: boolean;
  cause?: Failure;
  thrown?: Thrown | undefined;
}

export type Response =
  | { kind: "Output"; value: Json }
  | { kind: "Checkpoint"; checkpointId: string }
  | { kind: "RolledBack"; notCovered: Json[] }
  | { kind: "Current"; value: Json; output?: Json | undefined }
  | { kind: "Event"; event: JsonObject; principal: string | null }
  | { kind: "LivenessLost" }
  /** The step goes back to where its inputs are bound, its approval is sought or its checkpoint is taken. */
  | { kind: "Again"; from: "inputs" | "approval" | "checkpoint" }
  /** `clear` when nothing that the attempt did stands in the way of another. */
  | { kind: "Unwound"; clear: boolean }
  | Decision
  | HostError;
