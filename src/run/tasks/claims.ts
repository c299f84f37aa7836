// Nothing acts twice: an execution claims its task before it acts, and a claim found without a result is never
// tried again, only undone.
import { note, type At } from "../../engine/machine.js";
import { routeOf } from "../../engine/routes.js";
import { InvoqError } from "../../errors.js";
import type { Json, JsonObject } from "../../util/json.js";
import { calls, type Call } from "../calls/calls.js";
import { earliest, findTask, stepOf, type RunContext } from "../context.js";
import { alert } from "../inbox.js";
import {
  effectInputs,
  effects,
  gatherSideEffects,
  recordedEffects,
  type NewEffect,
  type UndoPolicy,
} from "../rollback/effects.js";
import { isExecutable, isInline, isQueued, ownerOf, type UndoTask, type WorkTask } from "./task.js";
import { semaphoresAbove } from "../semaphores.js";
import { assignmentOf, type Assignment } from "./assignments.js";
import { settleUnknown } from "./results.js";

export interface Claim {
  /** Unique to one execution. */
  token: string;
  /** Whether another execution may follow one that was lost. */
  repeatable: boolean;
  /** Set when the task is an effect. `input` is what its undo will be given. */
  effect: {
    key: string;
    input: JsonObject;
    undo: UndoPolicy | null;
    notifyOnly: boolean;
    reconciles: boolean;
    mayStay?: boolean;
  } | null;
  /** Set when the task is a call. */
  call: CallTerms | null;
}

type CallTerms = { deadline: number } & Pick<Call, "effective" | "outputSchema" | "errorField" | "fingerprints"> &
  Partial<Pick<Call, "callbackDigest">>;

/**
 * The task's job has been delivered again, so whoever else had claimed it is lost.
 * @returns What that execution was doing, if there was one and its step still waited for it.
 */
export function takeOver(ctx: RunContext, taskId: number, token?: string, afterMs = 0): Assignment | null {
  const task = findTask(ctx, taskId);
  if (task?.kind !== "work" || task.claim === undefined || task.claim === token) return null;
  const lost = assignmentOf(ctx, taskId);
  const asks = task.effect !== undefined && effects.get(ctx.cells, task.effect).reconciles;
  if (task.stopping || !task.repeatable || asks) {
    countCrash(ctx, task, afterMs);
    settleUnknown(ctx, task);
  } else {
    dropClaim(ctx, task);
    if (task.effect !== undefined) effects.update(ctx.cells, task.effect, { repeated: true });
  }
  return lost;
}

/** Null when the execution must not start. */
export type Claimed = { effect: number | null; route: string } | null;

/** Safe to apply twice. */
export function claim(ctx: RunContext, taskId: number, terms: Claim): Claimed {
  const task = findTask(ctx, taskId);
  const at = task && stepOf(ctx, task);
  if (task?.kind !== "work" || !at) return null;
  if (task.claim === terms.token) return { effect: task.effect ?? null, route: routeOf(at) };
  if (task.claim !== undefined) return null;
  task.claim = terms.token;
  task.repeatable = terms.repeatable;
  if (terms.effect) logEffect(ctx, task, at, terms.effect);
  if (terms.call) {
    const { deadline, ...known } = terms.call;
    task.deadline = earliest(task.deadline, deadline);
    if (task.call !== undefined)
      calls.update(ctx.cells, task.call, { ...known, state: "running", effect: task.effect ?? null });
  }
  return { effect: task.effect ?? null, route: routeOf(at) };
}

/** The execution was interrupted before it started, so another may have the task. */
export function giveBack(ctx: RunContext, taskId: number, token: string): boolean {
  const task = heldTask(ctx, taskId, token);
  if (task) dropClaim(ctx, task);
  return task !== undefined;
}

/** A call's deadline goes with its claim: the next execution has its own. */
function dropClaim({ run }: RunContext, task: WorkTask): void {
  delete task.claim;
  task.deadline = run.deadline;
}

/** The task, while the execution with this token may act for it. */
function heldTask(ctx: RunContext, taskId: number, token: string): WorkTask | undefined {
  const task = findTask(ctx, taskId);
  return task?.kind === "work" && task.claim === token && !task.stopping ? task : undefined;
}

type EffectTerms = Pick<
  NewEffect,
  | "path"
  | "domain"
  | "handling"
  | "queue"
  | "key"
  | "agent"
  | "call"
  | "items"
  | "undo"
  | "notifyOnly"
  | "reconciles"
  | "mayStay"
>;

/** Adds the step's effect to the log, in flight, and returns its number. */
export function beginEffect(ctx: RunContext, at: At, input: JsonObject, terms: EffectTerms): number {
  const { run, cells } = ctx;
  const number = run.counts.effects++;
  run.untold = true;
  effectInputs.set(cells, number, input);
  effects.set(cells, number, {
    number,
    trail: at.pass.trail,
    frame: at.frame.id,
    step: at.step.storeAs,
    flowCall: at.pass.call && at.pass.step,
    route: routeOf(at),
    attempt: at.pass.attempt,
    capability: at.step.capability,
    semaphores: semaphoresAbove(ctx, at),
    startedAt: ctx.now,
    ...terms,
  });
  return number;
}

function logEffect(ctx: RunContext, task: WorkTask, at: At, terms: NonNullable<Claim["effect"]>): void {
  const { run, cells } = ctx;
  const { frame, pass, step } = at;
  const { key, input, undo, notifyOnly, reconciles, mayStay } = terms;
  if (pass.trail in run.undoing.carried) {
    const { [pass.trail]: carried, ...others } = run.undoing.carried;
    run.undoing.carried = others;
    task.effect ??= carried;
  }
  if (task.effect !== undefined) {
    const { outcome, startedAt } = effects.get(cells, task.effect);
    const repeated = outcome !== "none";
    const again = { attempt: pass.attempt, repeated, startedAt: repeated ? startedAt : ctx.now, error: null };
    // A deploy may have given it a way to be asked, or to be undone.
    effects.update(cells, task.effect, { outcome: "in_flight", ...again, reconciles, undo, mayStay });
    return;
  }
  task.effect = beginEffect(ctx, at, input, {
    path: run.agent === null ? frame.path : [],
    key,
    queue: task.queue,
    undo: undo ?? undefined,
    notifyOnly: notifyOnly || undefined,
    reconciles: reconciles || undefined,
    mayStay,
    domain: step.domain ?? undefined,
    handling: frame.handling || undefined,
    agent: task.call === undefined ? undefined : calls.get(cells, task.call).agent,
    call: task.call,
  });
}

/**
 * Stores what an execution is about to do, and refuses if it may no longer act.
 * @param position How many it has stored before, which makes this safe to apply twice.
 */
export function recordSideEffect(ctx: RunContext, taskId: number, token: string, position: number, entry: Json): void {
  const task = heldTask(ctx, taskId, token);
  if (!task) throw new InvoqError("conflict", "this step has been stopped, and must not act");
  if (task.effect === undefined) throw new InvoqError("conflict", NOT_AN_EFFECT);
  if (task.recorded?.token === token && task.recorded.count > position) return;
  if (task.recorded?.token !== token) gatherSideEffects(ctx.cells, task);
  task.recorded = { token, count: position + 1 };
  recordedEffects.set(ctx.cells, `${taskId}.${position}`, entry);
}

export const NOT_AN_EFFECT = "only an effect can record one; declare the capability with mutation: true";

export function noteProgress(ctx: RunContext, taskId: number, progress: Json): void {
  const task = findTask(ctx, taskId);
  const at = task && stepOf(ctx, task);
  if (at) note(at, "progress", { progress });
}

/** So that the commit which ends the task gives up its slot. */
export function markLimited(ctx: RunContext, taskId: number, limiter: string): void {
  const task = findTask(ctx, taskId);
  if (task?.kind === "work") task.limiter = limiter;
}

/** No worker that took the task could run it. People are told once, and the run waits for one that can. */
export function markUnserved(ctx: RunContext, taskId: number, why: string | null): void {
  const task = findTask(ctx, taskId);
  if (!task || !isQueued(task)) return;
  if (why === null) {
    delete task.unserved;
  } else if (task.unserved === undefined) {
    task.unserved = why;
    const subject = { work: "Step", undo: "The undo of step", workflow: "Workflow" }[task.kind];
    const message = `${subject} '${task.step}' is waiting: ${why}. It goes on when a worker that can run it starts.`;
    alert(ctx, { severity: "error", source: "run", message, needs_person: false }, ["unserved", why], {
      task: taskId,
      unserved: true,
    });
  }
}

/** The tasks that this very transition has added, inline ones first. Only those are sure to have no job yet. */
export function reached({ run, tasksBefore }: RunContext): (WorkTask | UndoTask)[] {
  const added = run.tasks.filter(isExecutable).filter(({ id }) => id > tasksBefore);
  return added.sort((a, b) => Number(isInline(b)) - Number(isInline(a)));
}

export function ownedBy({ run }: RunContext, owner: string): WorkTask[] {
  return run.tasks.filter((task): task is WorkTask => ownerOf(task)?.id === owner);
}

/** The task gets a job, and is from then on like any other. */
export function disown(ctx: RunContext, owner: string): void {
  for (const task of ownedBy(ctx, owner)) delete task.carrier;
}

/** The same for an owner whose worker has been lost. `takeOver` counts that against a task that has a claim. */
export function loseOwner(ctx: RunContext, owner: string): void {
  for (const task of ownedBy(ctx, owner)) {
    ctx.run.lostOwner = true;
    if (task.claim === undefined) countCrash(ctx, task, 0);
  }
  disown(ctx, owner);
}

function countCrash(ctx: RunContext, task: WorkTask, afterMs: number): void {
  const pass = stepOf(ctx, task)?.pass;
  if (pass) pass.crashes = { count: (pass.crashes?.count ?? 0) + 1, afterMs };
}
