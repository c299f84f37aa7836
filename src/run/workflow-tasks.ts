// Running a code workflow's function is a task too. A worker mostly does it in the very commit that adds the task.
import { addCalls, endFunction, type NewCall } from "../engine/code.js";
import { Table } from "../engine/cells.js";
import type { Failure } from "../engine/faults.js";
import { drive } from "../engine/frames.js";
import { origins, type FlowCall, type History, type Origin } from "../engine/history.js";
import { isCode, type CodeFrame, type Frame } from "../engine/state.js";
import { CAPABILITIES } from "../language/capabilities.js";
import type { Approval } from "../language/model.js";
import { PLAIN_APPROVAL } from "../language/plain-step.js";
import { providerFor } from "../language/providers.js";
import { own, type Json } from "../util/json.js";
import { DEFAULT_QUEUE, type Provider } from "./catalog.js";
import { newTask, providerOf, removeTask, RunContext } from "./context.js";
import { alert } from "./inbox.js";
import type { WorkflowTask } from "./run.js";
import type { Failed } from "./tasks/outcomes.js";

/** What the function has done since its calls were last recorded. */
export interface Turn {
  /** `approval` is what the call says of one, should its capability require that. */
  calls: (NewCall & { approval?: Approval | undefined })[];
  progress: Json[];
  transactions?: History["transactions"];
  defaults?: Origin["defaults"];
  ending?: { result: Json } | { failure: Failure } | undefined;
}

/** By frame: the last that its function has reported. */
export const latestProgress = new Table<Json>("progress");

export function syncWorkflowTasks(ctx: RunContext): void {
  const { run, machine } = ctx;
  const isDue = (frame: Frame | undefined): boolean =>
    frame?.history !== undefined && frame.admitted && frame.history.seen < frame.history.outcomes;
  for (const task of run.tasks)
    if (task.kind === "workflow" && !isDue(machine.frame(task.frame))) removeTask(ctx, task);
  for (const frame of run.engine.frames) {
    if (!isDue(frame) || run.tasks.some((task) => task.kind === "workflow" && task.frame === frame.id)) continue;
    const queue = machine.planOf(frame).workflow.code?.queue ?? DEFAULT_QUEUE;
    run.tasks.push({ kind: "workflow", ...newTask(ctx, frame.workflow, frame), frame: frame.id, queue });
  }
}

export function frameOf({ machine }: RunContext, task: WorkflowTask): CodeFrame {
  const frame = machine.frame(task.frame);
  if (!frame || !isCode(frame)) throw new Error(`the function of workflow '${task.step}' has no frame`);
  return frame;
}

/** @param providers The capabilities of the worker that ran the function, which may be newer than those of the run. */
export function recordTurn(
  ctx: RunContext,
  task: WorkflowTask,
  { calls, progress, transactions, defaults, ending }: Turn,
  providers: Provider[],
): void {
  const { machine, cells } = ctx;
  const frame = frameOf(ctx, task);
  removeTask(ctx, task);
  if (defaults && frame.history.seen < 0) origins.update(cells, frame.id, { defaults });
  frame.history.seen = frame.history.outcomes;
  frame.history.transactions = transactions;
  for (const news of progress) {
    machine.note("progress", frame.id, null, { progress: news });
    latestProgress.set(cells, frame.id, news);
  }
  if (ending) endFunction(machine, frame, ending);
  else {
    for (const { call, approval = PLAIN_APPROVAL } of calls)
      if (call.kind === "step") raiseFlags(ctx, call, approval, providers);
    addCalls(machine, frame, calls);
  }
  drive(machine);
}

/** A call can lower none of the flags that the standard, the run's catalog version or the worker give its capability. */
function raiseFlags(ctx: RunContext, { step }: FlowCall, approval: Approval, providers: Provider[]): void {
  const { capability, domain = null } = step;
  const [pinned, latest] = [providerOf(ctx, capability, domain), providerFor(providers, capability, domain)];
  if (latest && !pinned) (ctx.run.providers ??= []).push(latest);
  const standard = own(CAPABILITIES, capability);
  const sources = [standard, pinned, latest];
  if (sources.some((source) => source?.mutation)) step.mutation = true;
  if (sources.some((source) => source?.requiresCheckpoint)) step.requiresCheckpoint = true;
  if (sources.some((source) => source?.requiresApproval)) step.approval = approval;
}

export function failFunction(
  ctx: RunContext,
  task: WorkflowTask,
  { reason, message }: Pick<Failed, "reason" | "message">,
): void {
  const failure = { code: "R402", reason, message, workflow: task.step, step: null, storeAs: null };
  recordTurn(ctx, task, { calls: [], progress: [], ending: { failure } }, []);
}

/** A function has moved by itself, after its turn was recorded. If it has ended, what it wanted can no longer be done. */
export function failStray(ctx: RunContext, id: number, failure: Failure): void {
  const { workflow } = failure;
  const frame = ctx.machine.frame(id);
  if (frame && isCode(frame)) {
    endFunction(ctx.machine, frame, { failure });
    return drive(ctx.machine);
  }
  const message = `The function of '${workflow}' went on after run ${ctx.run.id} was done with it, and what it then asked for was not done: ${failure.message}.`;
  alert(ctx, { severity: "error", source: "run", message, needs_person: true }, ["stray", workflow]);
}
