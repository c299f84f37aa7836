// What became of an execution, told by its worker, or concluded by the host when no word comes.
import type { At } from "../engine/machine.js";
import { TOO_SLOW } from "../engine/state.js";
import type { Json } from "../language/json.js";
import { answerFailure, answerSuccess } from "./answers.js";
import { announceHandoff, calls, delegationOf, failCall, succeedCall } from "./calls.js";
import { effectOutputs, effects, isUndone, nameOf, type Effect } from "./effects.js";
import type { Host } from "./host.js";
import { post } from "./inbox.js";
import type { CallbackTask, WorkTask } from "./run.js";
import { findTask, newTask, removeTask, stepOf } from "./tasks.js";
import { isLeftToPerson, reportUndo, setRollback, undoAgain } from "./undo.js";
import { awaitEvent } from "./waits.js";

/** How long an undo waits for a handler that was told to stop. */
export const SETTLE_MS = 5000;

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
  /** False when it is certain that nothing happened. */
  acted: boolean;
  output?: Json;
  /** For the log only. */
  stack?: string[] | undefined;
}

/** `accepted`: the agent has taken the call, and its result comes later. */
export type Outcome = Succeeded | Failed | (Aside & { kind: "accepted"; output: Json });

export interface Report {
  task: number;
  token: string;
  /** As the claim returned it. A late report finds its effect by this, since its task is gone. */
  effect: number | null;
  outcome: Outcome;
}

type Running = WorkTask | CallbackTask;

/** Safe to apply twice. */
export function report(host: Host, { task: taskId, token, effect, outcome }: Report): void {
  const task = findTask(host, taskId);
  if (task?.kind === "undo") reportUndo(host, task, outcome.kind === "failure" ? outcome : null, outcome.partly);
  else if (task?.kind !== "work") reportLate(host, effect, token, outcome);
  else if (task.claim === undefined || task.claim === token) settle(host, task, token, outcome);
}

/** A repeatable effect that is broken off runs again. If its task has ended meanwhile, it may have outlived an undo. */
export function reportBrokenOff(host: Host, { task, token, effect, outcome }: Report): void {
  if (findTask(host, task)?.kind !== "work") reportLate(host, effect, token, outcome);
}

export function settleUnknown(host: Host, task: Running, message = "its worker was lost while it was running"): void {
  settle(host, task, null, { kind: "failure", reason: "outcome_unknown", message, retry: true, acted: true });
}

export function settle(host: Host, task: Running, token: string | null, told: Outcome): void {
  const at = stepOf(host, task);
  removeTask(host, task);
  if (task.call !== undefined && told.handoff) announceHandoff(host, task.call, told.handoff);
  if (told.kind === "accepted" && at && task.duty === "step") return awaitCallback(host, task, at, told);
  const outcome: Succeeded | Failed = told.kind === "accepted" ? { ...told, kind: "success" } : told;
  const error = task.stopping ? stopError(task.stopping) : outcome.kind === "failure" ? errorOf(outcome) : null;
  if (task.effect !== undefined) logOutcome(host, task.effect, token, outcome, error);
  if (task.call !== undefined && error) failCall(host, task.call, error);
  if (!at) return;
  if (outcome.kind === "failure") {
    const agent =
      task.call === undefined ? "" : `the call to agent '${calls.get(host.cells, task.call).agent}' failed: `;
    return answerFailure(host, task.duty, at, { ...outcome, message: agent + outcome.message });
  }
  const output = task.call === undefined ? outcome.output : succeedCall(host, at, task.call, outcome.output);
  // A waiting delegate has had its answer, and goes on with its event.
  if (at.pass.pending?.kind !== "AwaitEvent") answerSuccess(host, task.duty, at, output);
}

/** The call stays open, and keeps its place with the agent, until its result comes or its step gives up. */
function awaitCallback(host: Host, task: Running, at: At, accepted: Aside & { output: Json }): void {
  const callback: CallbackTask = { ...task, id: newTask(host, task.step).id, kind: "callback" };
  host.run.tasks.push(callback);
  if (task.effect !== undefined) addSideEffects(host, task.effect, accepted);
  if (!at.step.wait || task.call === undefined) return;
  answerSuccess(host, task.duty, at, delegationOf(calls.get(host.cells, task.call), accepted.output));
  const { pending } = at.pass;
  if (pending?.kind !== "AwaitEvent") return;
  callback.action = pending.id;
  awaitEvent(host, at, pending);
}

function errorOf({ reason, message }: Failed): { code: string; message: string } {
  return { code: reason, message };
}

function stopError(code: "timeout" | "cancelled"): { code: string; message: string } {
  return { code, message: code === "timeout" ? TOO_SLOW : "it was cancelled" };
}

function addSideEffects({ cells }: Host, number: number, { sideEffects = [] }: Aside): void {
  if (sideEffects.length === 0) return;
  effects.update(cells, number, { sideEffects: [...effects.get(cells, number).sideEffects, ...sideEffects] });
}

const NO_WORD = new Set(["outcome_unknown", "timeout", "cancelled"]);

function logOutcome(
  host: Host,
  number: number,
  token: string | null,
  told: Succeeded | Failed,
  error: ReturnType<typeof errorOf> | null,
): void {
  const { cells } = host;
  const untouched = told.kind === "failure" && !told.acted && !effects.get(cells, number).repeated;
  const outcome =
    told.kind === "success" ? "succeeded" : untouched ? "none" : NO_WORD.has(told.reason) ? "unknown" : "failed";
  effects.update(cells, number, { outcome, error, reportedBy: token });
  addSideEffects(host, number, told);
  if (told.output !== undefined) effectOutputs.set(cells, number, told.output);
}

/** The execution outlived the wait for it, so it may have acted after its undo. */
export function reportLate(host: Host, number: number | null, token: string, outcome: Outcome): void {
  const effect = number === null ? undefined : effects.get(host.cells, number);
  if (!effect?.rollback || effect.outcome === "none") return;
  if (outcome.kind === "failure" && !outcome.acted) return;
  const failed = outcome.kind !== "success";
  // Any answer is news after none, since an agent can act and still answer with an error.
  const answered = effect.outcome === "unknown" && !(outcome.kind === "failure" && NO_WORD.has(outcome.reason));
  if (effect.reportedBy === token && !answered && (failed || effect.outcome === "succeeded")) return;

  const known = !failed ? "succeeded" : answered ? "failed" : effect.outcome;
  effects.update(host.cells, effect.number, { reportedBy: token, outcome: known });
  addSideEffects(host, effect.number, outcome);
  if (outcome.output !== undefined && !(failed && known === "succeeded"))
    effectOutputs.set(host.cells, effect.number, outcome.output);
  if (!failed) host.machine.note("late_success", effect.frame, effect.step);

  if (effect.undo !== null && !isLeftToPerson(effect)) {
    undoAgain(host, effect);
    if (!failed) alertLate(host, effect, "succeeded. It is being undone again", false);
  } else if (!failed || isUndone(effect) || outcome.sideEffects?.length) {
    // Whoever dealt with it did not know of this.
    if (isUndone(effect)) setRollback(host, effect.number, { status: effect.undo ? "held" : "unavailable" });
    alertLate(
      host,
      effect,
      failed ? "was still at work. What it did may stand" : "succeeded. What it did stands",
      true,
    );
  }
}

function alertLate(host: Host, effect: Effect, news: string, needsPerson: boolean): void {
  post(host, {
    kind: "alert",
    severity: "error",
    source: effect.call === null ? "run" : "agent-invoke",
    message: `After it had been given up, ${nameOf(effect)} ${news}.`,
    needs_person: needsPerson,
  });
}

/** The engine no longer waits for the task. An effect in flight is given time to stop; anything else just goes. */
export function withdraw(host: Host, task: Running): void {
  const stopping = task.deadline !== null && host.now > task.deadline ? "timeout" : "cancelled";
  task.action = null;
  task.stopping = stopping;
  if (task.kind === "work" && task.effect !== undefined) task.dueAt = host.now + SETTLE_MS;
  else settleUnknown(host, task);
}
