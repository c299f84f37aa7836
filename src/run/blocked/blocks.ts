// A step or a function that cannot go on is blocked, not failed, so all that the run did stands. The task that says so stays
// while it is tried again, until the step has moved on. Once people have been told, the run is suspended.
import { note, type At } from "../../engine/machine.js";
import type { JsonObject } from "../../util/json.js";
import { ROOT_FRAME, type Frame } from "../../engine/state.js";
import { newTask, removeTask, RunContext, stepOf, taskFor, timestamp, type Placed } from "../context.js";
import { alert } from "../inbox.js";
import type { Run } from "../run.js";
import {
  isSuspension,
  type BlockedTask,
  type Doubt,
  type Work,
  type WorkflowTask,
  type WorkTask,
} from "../tasks/task.js";
import { addWork, addWorkflowTask } from "../tasks/work.js";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
/** Over 15 s, as for an undo. */
const QUICK_ASKS = 5;
/** In a rolling deploy, the worker that has the mended code may not be the first to try. */
const TRY_FOR_MS = 60 * MINUTE_MS;

export type Cause = Pick<BlockedTask, "reason" | "message" | "work"> & { needsPerson?: boolean };

export function blockOf({ run }: RunContext, action: number | null | undefined): BlockedTask | undefined {
  return run.tasks.find(
    (task): task is BlockedTask => task.kind === "blocked" && task.action !== null && task.action === action,
  );
}

export function blockOfFunction({ run }: RunContext, frame: number): BlockedTask | undefined {
  return run.tasks.find((task): task is BlockedTask => task.kind === "blocked" && task.frame === frame);
}

export function blockOfEffect({ run }: RunContext, effect: number): BlockedTask | undefined {
  return run.tasks.find((task): task is BlockedTask => task.kind === "blocked" && task.work?.effect === effect);
}

export function suspendStep(ctx: RunContext, at: At, cause: Cause): void {
  suspend(ctx, blockOf(ctx, at.pass.pending?.id), () => taskFor(ctx, at), cause);
}

export function suspendFunction(ctx: RunContext, frame: Frame, cause: Cause): void {
  suspend(
    ctx,
    blockOfFunction(ctx, frame.id),
    () => ({ ...newTask(ctx, frame.workflow, frame), frame: frame.id }),
    cause,
  );
}

function suspend(ctx: RunContext, before: BlockedTask | undefined, place: () => Placed, cause: Cause): void {
  const { needsPerson, ...why } = cause;
  if (before?.isSuspended && before.reason === why.reason && before.message === why.message)
    return scheduleTry(ctx, before);
  if (before) removeTask(ctx, before);
  const until = needsPerson ? null : ctx.now + TRY_FOR_MS;
  const task: BlockedTask = { kind: "blocked", ...place(), ...why, isSuspended: false, tries: 0, until };
  ctx.run.tasks.push(task);
  tell(ctx, task);
  scheduleTry(ctx, task);
}

/** The step waits while invoq asks what became of its effect. */
export function beginAsking(ctx: RunContext, at: At, work: Work, doubt: Doubt): void {
  const before = blockOf(ctx, at.pass.pending?.id);
  if (before) removeTask(ctx, before);
  const why = { reason: "outcome_unknown", message: doubt.failure.message, work, doubt };
  const task: BlockedTask = {
    kind: "blocked",
    ...taskFor(ctx, at),
    ...why,
    isSuspended: false,
    tries: 0,
    until: ctx.now + DAY_MS,
  };
  ctx.run.tasks.push(task);
  tryAgain(ctx, task);
}

/** @param why What the last answer was. */
export function askLater(ctx: RunContext, task: BlockedTask, why: string): void {
  task.message = `${task.doubt?.failure.message.replace(/\.$/, "") ?? ""}, and ${why}`;
  scheduleTry(ctx, task);
  if (!task.isSuspended && task.tries >= QUICK_ASKS) tell(ctx, task);
}

function scheduleTry({ now }: RunContext, task: BlockedTask): void {
  const longestMs = task.doubt ? MINUTE_MS : 10 * MINUTE_MS;
  const at = now + Math.min(1000 * 2 ** task.tries++, longestMs);
  task.dueAt = task.until !== null && at <= task.until ? at : null;
}

export function tryAgain(ctx: RunContext, task: BlockedTask): void {
  const { run, machine } = ctx;
  const [at, frame] = [stepOf(ctx, task), machine.frame(task.frame)];
  task.dueAt = null;
  if (tryOf(run, task)) return;
  if (frame) addWorkflowTask(ctx, frame);
  else if (at && task.work && task.doubt) addWork(ctx, at, "reconcile", task.work).timeLeft = undefined;
  else if (at && task.work) redo(ctx, at, task.work);
}

export function redo(ctx: RunContext, at: At, { duty, queue, effect, call, agent }: Work): void {
  const { timeoutMs } = at.step;
  // Each execution has the step's whole timeout, as a retry has.
  if (duty === "step" && timeoutMs !== null) {
    at.pass.deadline = ctx.machine.after(timeoutMs);
    delete at.pass.timeLeftMs;
  }
  Object.assign(addWork(ctx, at, duty, { queue }), { effect, call, agent });
}

/** The task that is trying it at the moment. */
export function tryOf({ tasks }: Run, { action, frame }: BlockedTask): WorkTask | WorkflowTask | undefined {
  return tasks.find((task): task is WorkTask | WorkflowTask =>
    task.kind === "workflow" ? task.frame === frame : task.kind === "work" && action !== null && task.action === action,
  );
}

/** A worker has started, which may have code that fits. */
export function tryAfterDeploy(ctx: RunContext): void {
  for (const task of ctx.run.tasks.filter(isSuspension)) {
    if (task.until === null) continue;
    Object.assign(task, { tries: 0, until: Math.max(task.until, ctx.now + TRY_FOR_MS) });
    tryAgain(ctx, task);
  }
}

/** Adds an entry to the trace, which is that of the step unless a function is blocked. */
export function noteBlock(ctx: RunContext, task: BlockedTask, kind: string, detail: JsonObject): void {
  const at = stepOf(ctx, task);
  if (at) note(at, kind, detail);
  else ctx.machine.note(kind, task.frame ?? ROOT_FRAME, null, detail);
}

function tell(ctx: RunContext, task: BlockedTask): void {
  const { id, engine } = ctx.run;
  const { reason, message, step, doubt, until } = task;
  const at = stepOf(ctx, task);
  task.isSuspended = true;
  noteBlock(ctx, task, "run_suspended", { reason, message });
  const place = at ? `at step '${[...at.frame.path, step].join(" > ")}'` : `in the function of '${step}'`;
  const text = `Run ${id} of '${engine.workflow}' is suspended ${place}, and all that it did stands: ${message}. ${remedyOf(ctx, task)}.`;
  // Only the message of a bug tells it from another. Any other may quote the run's own values.
  const cause = [
    "suspended",
    reason,
    at?.frame.workflow ?? step,
    at?.step.capability ?? null,
    doubt || until === null ? null : message,
  ];
  alert(ctx, { severity: "error", source: "run", message: text, needs_person: true }, cause, { task: task.id });
}

/** What a person can do about it. */
export function remedyOf({ run }: RunContext, { reason, work, until }: BlockedTask): string {
  const resume = (flags = ""): string => `"invoq runs resume ${run.id}${flags}"`;
  const giveUp = `"invoq runs cancel ${run.id}" gives up`;
  if (reason === "outcome_unknown" && work?.effect !== undefined) {
    const asking = until === null ? "" : `invoq asks again about once a minute until ${timestamp(until)}. `;
    return `${asking}Find out whether it happened, and run ${resume(" --output JSON")} or ${resume(" --not-happened")}; ${giveUp}`;
  }
  if (reason === "might_act_twice")
    return `If it is that step, run ${resume(" --output JSON")}, and otherwise ${resume()}; ${giveUp}`;
  if (until !== null) return `It goes on by itself once a worker has code that fits, or on ${resume()}; ${giveUp}`;
  if (work && reason === "invalid_output") return `Give it an output with ${resume(" --output JSON")}; ${giveUp}`;
  return `Mend that, and run ${resume()}; ${giveUp}`;
}
