// The effect log: everything that a run has begun to do to the world, nested runs included, in the order it began.
import { Table, type Cells } from "../../engine/cells.js";
import type { Region, Trail } from "../../engine/state.js";
import type { Json, JsonObject } from "../../util/json.js";
import type { RunContext } from "../context.js";
import type { Run, Semaphore } from "../run.js";
import type { WorkTask } from "../tasks/task.js";

export interface UndoPolicy {
  /** Attempts in all. The pause between them starts at `backoffMs` and doubles. */
  max: number;
  backoffMs: number;
  /** After those, it counts as failed, and yet is tried about once a minute for a day. */
  keepsTrying?: boolean;
}

export interface Rollback {
  /** `restored`: it had no undo of its own, but a checkpoint put things back. `resolved`: a person dealt with it. */
  status: "pending" | "completed" | "restored" | "resolved" | "unavailable" | "held" | "failed";
  attempts: { at: number; error: string | null }[];
  /** A long series is not kept whole. */
  omitted?: number;
  /** How many of the attempts were made before the current round. A late success or a person starts another. */
  earlier: number;
  round: number;
  /** The id of the run's latest pass when it was first asked for, which tells a loop's own rollback from a later one. */
  afterPass?: number;
  /** The alert about a failed undo has named it: it is that one, or waits behind it. */
  announced?: boolean;
  note?: string;
}

/** One run of an `x-for-each` step, and how many items it got as far as. */
export interface List {
  run: string;
  task: number;
  count: number;
}

export interface Items extends List {
  concurrency: number;
  /** How many did not complete, if the step went on regardless. */
  failed?: number;
  /** The lists that it resumes, newest first. It has no item of its own where one of those completed. */
  resumes?: List[];
}

export interface Effect {
  number: number;
  trail: Trail;
  frame: number;
  path: string[];
  step: string;
  /** Its number, if the step is a function's call. */
  flowCall?: number | undefined;
  route: string;
  /** It is part of something that failed or was dropped, though the run went on. */
  orphaned?: boolean;
  /** Taken over from the run that this one retries. */
  inherited?: boolean;
  /** If it was made there in an earlier round of a loop: the route of that loop's frame. */
  superseded?: string;
  /** The step's latest attempt at it. */
  attempt?: number;
  capability: string;
  domain: string | null;
  /** Part of an escalation handler, which a failing run does not undo. */
  handling: boolean;
  queue: string;
  key: string;
  agent: string | null;
  call: number | null;
  /** Set for an `x-for-each` step, whose effects are those of its items. */
  items?: Items | undefined;
  /** Those of the nested runs that it was made in. Its undo takes a slot in each again. */
  semaphores?: Semaphore[] | undefined;
  /** Null when there is no way to undo it. */
  undo: UndoPolicy | null;
  /** `compensate: false`: it may stand, and nobody need be told. */
  mayStay?: boolean | undefined;
  /** It has a `reconcile` or a `status_endpoint`. */
  reconciles?: boolean | undefined;
  startedAt?: number;
  /** How many of its executions are said not to have happened. They all have its key. */
  denials?: number;
  /** One of those has succeeded after all, while the next was running. Its output is stored. */
  hasLanded?: boolean;
  /** `on_fail: notify`: if it fails, a person decides whether to undo it. */
  notifyOnly: boolean;

  /** `none`: it is known that nothing happened. */
  outcome: "in_flight" | "succeeded" | "failed" | "unknown" | "none";
  /** An earlier execution may have acted, whatever the latest says of itself. */
  repeated: boolean;
  reportedBy: string | null;
  /** What the handler recorded, or the agent reported, of what it did. */
  sideEffects: Json[];
  error: { code: string; message: string } | null;
  rollback: Rollback | null;
  /** An alert has said that it stands. */
  told: boolean;
}

/** A step writes its effect twice, so it leaves out the members that are as usual. Their values are part of the format. */
type Usual = Pick<
  Effect,
  | "domain"
  | "handling"
  | "agent"
  | "call"
  | "undo"
  | "notifyOnly"
  | "outcome"
  | "repeated"
  | "reportedBy"
  | "sideEffects"
  | "error"
  | "rollback"
  | "told"
>;

function usualEffect(): Usual {
  return {
    domain: null,
    handling: false,
    agent: null,
    call: null,
    undo: null,
    notifyOnly: false,
    outcome: "in_flight",
    repeated: false,
    reportedBy: null,
    sideEffects: [],
    error: null,
    rollback: null,
    told: false,
  };
}

export type NewEffect = Omit<Effect, keyof Usual> & Partial<Usual>;

export const effects = new Table<Effect, NewEffect>("effect", usualEffect);
/** Kept apart from the log, so that looking through the log loads no payloads. */
export const effectInputs = new Table<JsonObject>("effect-input");
export const effectOutputs = new Table<Json>("effect-output");

export function cellsOfUndo(number: number): string[] {
  return [effects, effectInputs, effectOutputs].map((table) => table.key(number));
}

/** What the report of this effect's undo will mostly need. */
export function cellsOfNextUndo({ undoing }: Run, number: number): string[] {
  const next = undoing.queue.find((other) => other !== number);
  return [effects.key(number), ...(next === undefined ? [] : cellsOfUndo(next))];
}

export function undoAttemptsOf({ rollback }: Effect): number {
  return (rollback?.attempts.length ?? 0) + (rollback?.omitted ?? 0);
}

export function isUndone({ rollback }: Effect): boolean {
  return rollback?.status === "completed" || rollback?.status === "restored" || rollback?.status === "resolved";
}

export function isOpenRollback({ rollback }: Effect): boolean {
  return rollback?.status === "pending" || rollback?.status === "held" || rollback?.status === "failed";
}

export function mayStand(effect: Effect): boolean {
  return effect.outcome !== "none" && !isUndone(effect);
}

export function wantsUndo(effect: Effect): boolean {
  return mayStand(effect) && !effect.mayStay;
}

/** The effects inside a trail that have not been undone. */
export function standingIn(ctx: RunContext, trail: Trail, from = firstEffectIn(ctx, trail)): Effect[] {
  const { run, cells } = ctx;
  return effects.range(cells, from, run.counts.effects).filter((it) => it.trail.startsWith(trail) && mayStand(it));
}

/** Spares a call that fails late in a long function the reading of the whole log. */
function firstEffectIn({ run }: RunContext, trail: Trail): number {
  const around = run.engine.frames.filter((frame) => trail !== frame.trail && trail.startsWith(frame.trail));
  return around.reduce((first, { history }) => Math.max(first, history?.firstEffect ?? 0), 0);
}

/** What a region that has failed must undo: all that it left standing, but not the work of its escalation handlers. */
export function undoableIn(ctx: RunContext, region: Region): Effect[] {
  return standingIn(ctx, region.trail).filter(({ handling }) => region.handling || !handling);
}

export function nameOf({ path, step, agent }: Effect): string {
  return path.length === 0 ? `the call to agent '${agent ?? ""}'` : `step '${[...path, step].join(" > ")}'`;
}

/** People are told of these if they still stand at the end, even of a run that completes. */
export function markOrphans({ run, cells }: RunContext, orphans: Effect[]): void {
  for (const { number } of orphans) effects.update(cells, number, { orphaned: true });
  run.undoing.used ||= orphans.length > 0;
}

/** Adds a line to the trace of the effect's step. */
export function noteEffect({ machine }: RunContext, effect: Effect, kind: string, detail?: JsonObject): void {
  machine.note(kind, effect.frame, effect.step, detail, effect.flowCall);
}

export function addSideEffects(cells: Cells, number: number, added: Json[] = []): void {
  if (added.length === 0) return;
  effects.update(cells, number, { sideEffects: [...effects.get(cells, number).sideEffects, ...added] });
}

/** By task and position: what an execution that is still running has recorded. In the log, each would rewrite all. */
export const recordedEffects = new Table<Json>("recorded");

type Recording = Pick<WorkTask, "id" | "effect" | "recorded">;

function recordedBy({ id, recorded }: Recording): string[] {
  return Array.from({ length: recorded?.count ?? 0 }, (_, position) => `${id}.${position}`);
}

/** Moves those into the log. */
export function gatherSideEffects(cells: Cells, task: Recording): void {
  if (task.effect === undefined || !task.recorded) return;
  const ids = recordedBy(task);
  addSideEffects(
    cells,
    task.effect,
    recordedEffects.findAll(cells, ids).filter((entry) => entry !== undefined),
  );
  for (const id of ids) recordedEffects.delete(cells, id);
}

/** Those that may have happened, with what running ones have recorded. For a copy of the whole record, which it changes. */
export function effectsOf({ run, cells }: RunContext): Effect[] {
  for (const task of run.tasks) if (task.kind === "work") gatherSideEffects(cells, task);
  return effects.range(cells, 0, run.counts.effects).filter(({ outcome }) => outcome !== "none");
}
