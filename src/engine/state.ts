import type { Attendance, Step } from "../language/model.js";
import type { Json, JsonObject } from "../util/json.js";
import type { Action } from "./actions.js";
import { Cells, Table } from "./cells.js";
import type { Failure, Fault } from "./faults.js";
import type { FlowCall, History, NestedEdit } from "./history.js";

export interface EndGate {
  step: number;
  message: string | null;
}

/**
 * The ids of the frames and passes that lead to a region of the run, such as `/3/4/9/`.
 * One region is inside another when its trail starts with the other's.
 */
export type Trail = string;

export interface Region {
  trail: Trail;
  /** Inside an escalation handler. */
  handling: boolean;
}

/** How often a worker was lost during a step, and about how long the step had run the last time. */
export interface Crashes {
  count: number;
  afterMs: number;
}

export const NO_CRASHES: Crashes = { count: 0, afterMs: 0 };

/** One trip through a step. Retries stay inside it; a recovery loop opens a new one. */
export interface Pass {
  step: number;
  /** In a frame that has a history. `step` is then its number there. */
  call?: FlowCall;
  trail: Trail;
  /** The trail of the nearest branch of a parallel group, which may be this pass. */
  lane: Trail;
  pending: Action | null;
  deadline: number | null;
  /** In place of `deadline`, while the host has stopped its clock. */
  timeLeftMs?: number;
  attempt: number;
  /** The next attempt was asked not to come before `retryAt`. None follows a failure from `retryUntil` on. */
  retryAt?: number;
  retryUntil?: number;
  /** Of the attempts so far. */
  crashes?: Crashes;
  /** How long this attempt's handler or call ran, until the trace has that. */
  ranMs?: number;
  /** From the first attempt until the step has an output or has failed for good. */
  attempting?: boolean;
  /** The id of the action whose idempotency key the attempts share. */
  key?: number;
  /** That of an attempt which has not happened. It may yet arrive, so the next has the same. */
  keptKey?: number | undefined;
  /** The flags on which a worker has turned out to be stricter than the catalog version. */
  raised?: Partial<Pick<Step, "mutation" | "requiresCheckpoint" | "approval">> & { atMostOnce?: true };
  /** The route of an effect of the run before, of which a person has been asked whether it is this step's. */
  mayBe?: string;
  /** For the function whose call this is. */
  editedBelow?: NestedEdit[];
  /** The frame that an `invoke` step is running. */
  child?: number;
  /** The step's action record, and whether that is a queued action which the step still holds. */
  record?: number;
  queued?: boolean;
  /** Whom the step asked, for a recheck that asks again. */
  approver?: "human" | "standing_mandate";
  fault?: Fault;
  end?: EndGate;
  /** Siblings that a rollback has stopped. They start over when this pass has left. */
  stopped?: number[];
}

/** One running workflow, root or invoked. */
export interface Frame {
  id: number;
  parent: number | null;
  /** Workflow names, root first. */
  path: string[];
  workflow: string;
  /** That of its `invoke` step, and empty for the root: see `reuse.ts`. */
  route: string;
  trail: Trail;
  lane: Trail;
  startedAt: number;
  /** Steps to start, in order. When it is empty, normal flow goes on from `cursor`. */
  work: number[];
  cursor: number;
  passes: Pass[];
  /** By `<step>.<failure mode>`. */
  loops: Record<string, number>;
  /** By step: the task that a waiting delegate's next delegation replaces. */
  delegated: Record<number, string>;
  ranAhead: number[];
  /** The steps that run again because a recheck has found a change: see `recheck.ts`. */
  rerunning?: number[];
  /** By member of a parallel group: the trails of its passes. See `restart.ts`. */
  trails?: Record<number, Trail[]>;
  /** So that a new pass has to clear `failedPasses` only if there may be any. */
  hasFailedPass?: true;
  escalation?: { handler: number; cause: Failure };
  ended?: EndGate;
  /** Inside an escalation handler, at any depth. */
  handling: boolean;
  /** False while it waits for the host to give it its slots. */
  admitted: boolean;
  /** Ended `deferred`, and kept for a resumption. */
  parked: boolean;
  resumed: boolean;
  /** Set for a workflow that is a function. */
  history?: History;
}

export type CodeFrame = Frame & { history: History };

export function isCode(frame: Frame): frame is CodeFrame {
  return frame.history !== undefined;
}

export interface Deferral {
  frame: number;
  path: string[];
  trail: Trail;
  step: number;
  storeAs: string;
  reason: string;
  /** The step's capability, and those deferred in its nested run. */
  capabilities: string[];
  record: number | null;
  /** Set when the step got as far as its approval: see `Question`. */
  seal: string | null;
  /** The pass of an `invoke` whose nested run is parked. */
  kept: Pass | null;
  /** On the work list of a resumption that has not reached it yet. */
  reentering: boolean;
}

export interface Checkpoint {
  id: string;
  lane: Trail;
  valid: boolean;
  frame: number;
  step: number;
}

export type Ending =
  | { outcome: "failed"; failure: Failure }
  | { outcome: "escalated"; cause: Failure; ended: EndGate | null }
  | { outcome: "completed" | "deferred" | "replan_required"; cause: Failure | null; ended: EndGate | null };

export interface State {
  runId: string;
  workflow: string;
  attendance: Attendance;
  /** Queued actions that a person answers, whatever the attendance. */
  attend: number[];
  maxParallel: number | null;
  /** The run has outputs of another to reuse. */
  reusing?: boolean;
  /** How many of `counts.regions` were opened by an engine that keeps the tables of `passes.ts`. */
  recordedRegions?: number;
  /** For an item of an `x-for-each`: the workflows above it, root first. */
  above?: string[];
  now: number;
  counts: { actions: number; regions: number; records: number; checkpoints: number };
  frames: Frame[];
  checkpoints: Checkpoint[];
  deferred: Deferral[];
  ending: Ending | null;
}

/** What an approver is shown. The seal is a digest of it together with the step's inputs. */
export interface Question {
  shown: Json[];
  baseline: Json;
}

export interface TraceEntry {
  at: number;
  kind: string;
  frame: number;
  /** The step's `store_as`. */
  step: string | null;
  /** Tells apart the calls of a function that have one name. */
  call?: number | undefined;
  detail: JsonObject;
}

export const ROOT_FRAME = 0;

// By frame.
export const frameInputs = new Table<JsonObject>("input");
export const recoveryContexts = new Table<JsonObject>("recovery");
// By `stepKey`.
export const stores = new Table<Json>("store");
export const stepInputs = new Table<JsonObject>("bound");
export const questions = new Table<Question>("question");
export const delegations = new Table<JsonObject>("delegation");
// By `passIdOf`, for the steps whose next pass replaces their cells above.
export const passInputs = new Table<JsonObject>("pass-input");
export const passOutputs = new Table<Json>("pass-output");
// By decision id.
export const usedDecisions = new Table<true>("decision");

export function stepKey(frame: number, step: number): string {
  return `${frame}.${step}`;
}

/** Of two passes, the one that began later has the higher id. */
export function passIdOf({ trail }: { trail: Trail }): number {
  return Number(trail.slice(trail.lastIndexOf("/", trail.length - 2) + 1, -1));
}

/** The rows of a frame's history, in order. Without `to`, this needs the whole record. */
export function rowsOf<Row>(table: Table<Row>, cells: Cells, frame: number, from = 0, to = Infinity): Row[] {
  const keyAt = (offset: number): string => stepKey(frame, from + offset);
  // One trip to the store is to bring them all.
  if (to < Infinity && to - from > 1)
    cells.require(Array.from({ length: to - from }, (_, offset) => table.key(keyAt(offset))));
  const rows = [];
  for (let row; from + rows.length < to && (row = table.find(cells, keyAt(rows.length)));) rows.push(row);
  return rows;
}
