// The head of a run's record: the engine's state, and what invoq is doing about it. These types are the stored format,
// so a few fields have names that the rest of the code does not use. Each says what it holds.
import type { Failure } from "../engine/faults.js";
import type { State } from "../engine/state.js";
import type { Attendance } from "../language/model.js";
import type { Json } from "../util/json.js";
import type { TraceParent } from "../util/tracing.js";
import type { Provider } from "./catalog.js";
import type { Scope } from "./scope.js";
import type { Failed } from "./tasks/outcomes.js";

const FINAL_STATUSES = ["completed", "failed", "escalated", "replan_required", "cancelled"] as const;
export const STATUSES = [
  "pending",
  "running",
  "waiting",
  "deferred",
  "suspended",
  "compensating",
  ...FINAL_STATUSES,
] as const;
export type RunStatus = (typeof STATUSES)[number];

/** A run that went wrong and has been retried is listed apart, since nothing is left to do about it. */
export const LISTED_STATUSES = [...STATUSES, "retried"] as const;
export type ListedStatus = (typeof LISTED_STATUSES)[number];

export type Tags = Record<string, string>;

export const PRIORITIES = ["high", "normal", "low"] as const;
export type Priority = (typeof PRIORITIES)[number];

/** `queued` waits for a slot in its list, and `limited` for one of its workflow's `x-concurrency`. */
export type ItemStatus =
  | "queued"
  | "limited"
  | "active"
  | "parked"
  | "suspended"
  | "completed"
  | "failed"
  | "cancelled";
/** `acted` counts the items that ended with effects standing. */
export type ItemCounts = Record<ItemStatus | "acted", number>;

export const NO_ITEMS: ItemCounts = {
  queued: 0,
  limited: 0,
  active: 0,
  parked: 0,
  suspended: 0,
  completed: 0,
  failed: 0,
  cancelled: 0,
  acted: 0,
};

interface TaskBase {
  id: number;
  /** The step's `store_as`, and the nested frames above it, outermost first: they are its job's name and parents. */
  step: string;
  frames: { id: number; workflow: string }[];
  /** The engine's action that the task answers. */
  action: number | null;
  /** When the task has to be looked at again, whatever becomes of its job. */
  dueAt: number | null;
}

/** What a handler is run for: the step itself, or something that the step needs. */
export type Duty = "step" | "recheck" | "checkpoint" | "restore" | "mandate" | "reconcile";

interface Execution {
  duty: Duty;
  /** By the clock, such as the run's. `timeLeft` has the timeouts that count only its own work: see `timeouts.ts`. */
  deadline: number | null;
  timeLeft?: Record<string, number> | undefined;
  /** The token of the one execution that may act. */
  claim?: string;
  repeatable?: boolean;
  /** How many side effects that execution has recorded. */
  recorded?: { token: string; count: number };
  effect?: number;
  call?: number;
  agent?: string;
  /** Whose limits it counts against, if its handler has any. */
  limiter?: string;
  /** It has run out of time. Its step waits for its report until `dueAt`, and then asks what became of it. */
  timedOut?: true;
  /** Withdrawn while it may be acting: the undo waits for its report, until `dueAt`. */
  stopping?: "timeout" | "cancelled";
}

interface Queued {
  queue: string;
  /** Why the last worker that took it could not run it. */
  unserved?: string;
}

/** The delivery of a job that runs an inline step: where that job is, and the token of its lock. */
export interface InlineOwner {
  address: string;
  lock: string;
  /** Of its own, since BullMQ may pass a lock's token on to other deliveries. */
  id: string;
}

/** A handler to run, or an agent to call. `carrier` is the owner of an inline task, which has no job. */
export type WorkTask = TaskBase & Execution & Queued & { kind: "work"; inline?: true; carrier?: InlineOwner };
/** An agent has accepted a call, and its result comes later. */
export type CallbackTask = TaskBase & Execution & { kind: "callback" };
export type UndoTask = TaskBase &
  Queued & { kind: "undo"; effect: number; round: number; notBefore: number; capability?: string };
/** The function of a code workflow has yet to start, or to be told of an outcome. `step` is the workflow's name. */
export type WorkflowTask = TaskBase & Queued & { kind: "workflow"; frame: number };
export type ApprovalTask = TaskBase & { kind: "approval"; approval: number };
export type EventTask = TaskBase & { kind: "event"; eventType: string; keys: string[]; match: string };
export type SleepTask = TaskBase & { kind: "sleep" };

/** Waits for the slot that has the same id. Until `dueAt`, an item keeps its slot in the list meanwhile. */
export type SlotTask = TaskBase & {
  kind: "place";
  /** A new item's wait for its turn in the list. Until that comes, neither the task nor its run has a job. */
  jobless?: true;
};
/** An `x-for-each` step. Items up to `created` exist, and those up to `reserved` may. */
export type ForEachTask = TaskBase & {
  kind: "fan";
  effect: number;
  total: number;
  reserved: number;
  created: number;
  tally: ItemCounts;
  /** Of those up to `created`, the ones that were not made, since the run before had completed them. */
  reused?: number;
  startedAt: number;
  concurrency?: number;
  stopping?: true;
};
/** Keeps the time of a for-each task that has a timeout, on it or above it: see `timeouts.ts`. */
export type TimerTask = TaskBase & { kind: "timer"; fan: number; timeLeft: Record<string, number>; spentMs: number };
/** Cancels the items of the for-each task with the id `fan`. */
export type HaltTask = TaskBase & { kind: "halt"; fan: number };

/** What is left of a step's task while it is blocked. */
export type Work = Pick<WorkTask, "duty" | "queue" | "effect" | "call" | "agent">;

/** An attempt at an effect has ended without saying whether it acted. */
export interface Doubt {
  /** What the attempt fails with, if it turns out not to have. */
  failure: Pick<Failed, "reason" | "message" | "retry" | "retryAfterMs" | "thrown">;
  /** Before then it may still be on its way, so "not happened" does not count. */
  settledAt: number;
}

/** A step or a function that cannot go on for now. It is tried again at `dueAt`: see `blocked/blocks.ts`. */
export type BlockedTask = TaskBase & {
  kind: "blocked";
  reason: string;
  message: string;
  /** People have been told. Until then invoq is only asking what became of an effect. */
  isSuspended: boolean;
  /** How often it has been tried, and until when it is. Null leaves it to a person. */
  tries: number;
  until: number | null;
  /** That of a function. */
  frame?: number;
  work?: Work;
  doubt?: Doubt;
};

/** Something that the run waits for. Each task has one job, or an inline owner, which only delivers: the task is the truth. */
export type Task =
  | WorkTask
  | CallbackTask
  | UndoTask
  | WorkflowTask
  | ApprovalTask
  | EventTask
  | SleepTask
  | SlotTask
  | ForEachTask
  | TimerTask
  | HaltTask
  | BlockedTask;

/** An item of the approval queue that the run has not used up yet. */
export interface OpenApproval {
  number: number;
  status: "blocked" | "pending" | "approved" | "rejected" | "expired";
  seal: string | null;
  /** The queued action of a deferred step, or the action of a step that waits in place. */
  record: number | null;
  action: number | null;
  /** A resumption has been started for its verdict. */
  offered: boolean;
}

/** A slot that a frame has, or waits for. `line` names the semaphore. */
export interface Slot {
  id: number;
  frame: number;
  line: string;
  limit: number;
  key: Json;
  granted: boolean;
}

export type Semaphore = Pick<Slot, "line" | "limit" | "key">;

/** What makes a run an item of another's `x-for-each`. */
export interface Item {
  run: string;
  task: number;
  index: number;
  concurrency: number;
  stopOnError: boolean;
  above: string[];
  /** The steps above its own that its parent is an item of in turn, outermost first. */
  within: { run: string; task: number }[];
  requesters: string[];
  /** It ended with effects standing. */
  acted?: boolean | undefined;
  /** It has been rolled back since, so its result no longer holds. */
  recalled?: boolean | undefined;
  /** All that it left standing has `compensate: false`. */
  mayStay?: boolean | undefined;
  /** Its retry has taken its place in the same list. */
  replaced?: true;
}

/** An action that is answered once these effects have been undone. */
export interface AwaitedUndos {
  action: number;
  effects: number[];
}

/** Effects by number, newest first. */
export interface RollbackState {
  queue: number[];
  /** In the queue, but failed for good: older effects wait behind them for a person. */
  stuck: number[];
  /** Those of the stuck that have made a step, or the run, fail. */
  heeded: number[];
  /** Those of the stuck that invoq goes on trying: when next, and until when. */
  retries?: { effect: number; at: number; until: number }[];
  /** Left standing until a person says what to do. */
  held: number[];
  waiters: AwaitedUndos[];
  /** By trail: an idempotent effect that failed, and is about to be tried again under the same key. */
  carried: Record<string, number>;
  /** Whether anything has ever been queued, or orphaned. */
  used: boolean;
}

/** How long an alert holds: while any of these effects may stand, or while a task is open (or unserved). */
export type Lasting = { effects: number[] } | { task: number | null; unserved?: true };

export interface Run {
  /** The stored format that this head has. */
  format: 3;
  id: string;
  /** The caller's own id for it. */
  key: string | null;
  /** For a retry or an item: see `identityOf`. */
  identity?: string | undefined;
  tags: Tags;
  /** Set for a call made outside any workflow. */
  agent: string | null;
  /** The schedule trigger that started it. */
  trigger: string | null;
  requestedBy: string | null;
  /** As asked for. Null leaves it to the workflow's manual trigger, or else to `auto`. */
  attendance: Attendance | null;
  /** Default: `normal`. */
  priority?: Priority | undefined;
  /** `--on-fail rollback`, and whether that has been acted on. */
  rollbackOnFail: boolean;
  rolledBack?: boolean;
  /** Set for a run that retries another. `unadopted` has the routes of the effects that it has yet to take over. */
  retryOf?: { run: string; requesters: string[]; unadopted: (string | null)[]; failedItems?: number };
  /** Format 1 chose it before it made that run, which may never have happened. */
  retriedBy?: string;
  /** How many items have failed in lists that went on regardless. */
  failedItems?: number;
  /** How many of its approvals have been rejected, or have expired. */
  unapproved?: number;
  item?: Item;
  /** Its input came from outside, and is checked as such. An item lacks this, as does a run accepted unchecked. */
  entered?: true;
  /** That of the token which asked for it. It is checked again on the catalog version that the run starts on. */
  scope?: Scope;
  /** The span of whatever asked for the run. */
  traceParent?: TraceParent;
  /** How long `key` stays taken, if that is longer than the run is kept. */
  dedupeUntil?: number;
  /** The catalog version, from the start on. */
  version: string | null;
  /** Those that its code has come to call since, which that version lacks. */
  providers?: Provider[];

  status: RunStatus;
  /** Nothing moves until a person decides. */
  parked: boolean;
  error: Failure | null;
  createdAt: number;
  notBefore: number;
  deadline: number | null;
  startedAt: number | null;
  endedAt: number | null;

  engine: State;
  tasks: Task[];
  tickets: Slot[];
  approvals: OpenApproval[];
  undoing: RollbackState;
  counts: { tasks: number; effects: number; approvals: number; messages: number };
  /** About how much has been written to its cells and trace. */
  bytes: number;
  /** See `store/record/packing.ts`. */
  packed?: true;
  /** Some of its items, or copies of its values, may be gone already. */
  deleting?: true;
  /** Alerts that need a person and have not been acknowledged. */
  openAlerts: number;
  /** By message number: the open alerts that close by themselves. */
  closing?: (Lasting & { message: number })[];
  /** Effects may have been left standing that nobody has been told of. */
  untold: boolean;
  /** People have been told that invoq itself keeps failing on this task, or with 0 on the run's own job. */
  faulted?: number;
  /** A worker has been lost in one of its inline steps. */
  lostOwner?: true;
}

/** What the run has in common with its retries, and with one that is asked for again after Redis has lost it. */
export function identityOf({ key, identity, id }: Run): string {
  return key ?? identity ?? id;
}

export function hasEnded({ endedAt }: Run): boolean {
  return endedAt !== null;
}

export function listedStatusOf({ status, retriedBy }: Run): ListedStatus {
  return retriedBy !== undefined && status !== "completed" ? "retried" : status;
}

/** The run's own workflow, after those that it is an item of. */
export function workflowsOf({ engine }: Run): string[] {
  return [...(engine.above ?? []), engine.workflow];
}

/** It has ended, or nothing moves until a person decides or something is mended. */
export function hasSettled(run: Run): boolean {
  return hasEnded(run) || run.parked || run.status === "suspended";
}

/** The `x-for-each` steps that the run is part of, outermost first. */
export function listsAbove({ item }: Run): Item["within"] {
  return item ? [...item.within, { run: item.run, task: item.task }] : [];
}

/** Those, beside its own requester, whom `x-forbid-self` bars. */
export function requestersOf({ retryOf, item }: Run): string[] {
  return [...(item?.requesters ?? []), ...(retryOf?.requesters ?? [])];
}

/** Retention leaves a run alone while anything about it is open. */
export function isClosed({ endedAt, tasks, undoing, openAlerts }: Run): boolean {
  return endedAt !== null && tasks.length + undoing.queue.length + undoing.held.length + openAlerts === 0;
}

/** The engine is done with the run, though there may be effects left to undo. */
export function isOver({ engine: { ending } }: Run): boolean {
  return ending !== null && ending.outcome !== "deferred";
}

export function isForEachBusy({ tally, created, total, stopping, concurrency = Infinity }: ForEachTask): boolean {
  const { queued, active, parked, limited, suspended } = { ...NO_ITEMS, ...tally };
  // A suspended item keeps its slot, so that a bug stops the list instead of spreading through it.
  const hasTurn = queued > 0 && suspended < concurrency;
  return stopping === true || created < total || hasTurn || active > 0 || parked + limited + suspended === 0;
}

export function isSuspension(task: Task): task is BlockedTask {
  return task.kind === "blocked" && task.isSuspended;
}

/** Whether the task waits on a queue that users name, for a worker that has their code. */
export function isQueued(task: Task): task is WorkTask | UndoTask | WorkflowTask {
  return task.kind === "work" || task.kind === "undo" || task.kind === "workflow";
}

export function ownerOf(task: Task): InlineOwner | undefined {
  return task.kind === "work" ? task.carrier : undefined;
}

export function isJobless(task: Task): boolean {
  return task.kind === "place" && task.jobless === true;
}

export function hasJob(task: Task): boolean {
  return !ownerOf(task) && !isJobless(task);
}

/** Whether all the undos that have failed may yet succeed without a person. */
export function keepsTrying({ undoing: { stuck, retries = [] } }: Run): boolean {
  return stuck.length > 0 && retries.length === stuck.length;
}
