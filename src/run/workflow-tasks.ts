// Running a code workflow's function is a task too. A worker mostly does it in the very commit that adds the task.
import { addCalls, endFunction, type NewCall } from "../engine/code.js";
import { Table } from "../engine/cells.js";
import type { Failure } from "../engine/faults.js";
import { drive } from "../engine/frames.js";
import {
  heldResults,
  isWait,
  origins,
  patchesUsed,
  type FlowCall,
  type History,
  type Origin,
  type Patches,
} from "../engine/history.js";
import { isListening } from "../engine/holds.js";
import { problemWithCall } from "../engine/inputs.js";
import { askPerson } from "../engine/standing.js";
import { isCode, type CodeFrame, type Frame } from "../engine/state.js";
import { CAPABILITIES } from "../language/capabilities.js";
import type { Approval } from "../language/model.js";
import { PLAIN_APPROVAL } from "../language/plain-step.js";
import { providerFor } from "../language/providers.js";
import { isObject, member, own, type Json, type JsonObject } from "../util/json.js";
import { hint } from "../util/suggest.js";
import { blockOfFunction, suspendFunction, type Cause } from "./blocked/blocks.js";
import type { Provider } from "./catalog.js";
import { providerOf, removeTask, RunContext } from "./context.js";
import { askToContinue } from "./continuation.js";
import { applyFinding, type Finding } from "./findings.js";
import { alert } from "./inbox.js";
import type { Task, WorkflowTask } from "./tasks/task.js";
import { addWorkflowTask } from "./tasks/work.js";

/** What the function has done since its calls were last recorded. */
export interface Turn {
  /** `approval` is what the call says of one, should its capability require that. With a `warning`, a person is asked. */
  calls: (NewCall & { approval?: Approval | undefined; warning?: string | undefined })[];
  progress: Json[];
  findings?: Finding[];
  /** The numbers of open calls. Of those in `unsure`, nobody can tell whether they have lost. */
  races?: Record<"raced" | "lost" | "unsure", number[]> | undefined;
  /** In place of `ending`, while calls that have lost a race may still be at work. */
  returned?: { result: Json };
  transactions?: History["transactions"];
  defaults?: Origin["defaults"];
  patches?: Patches | undefined;
  /** The types that its open calls of `flow.receive` take, which a deploy may have changed. */
  receiving?: { index: number; types: string[] }[];
  /** Beside `ending` or `returned`: the input of the run that is to follow. */
  continuation?: JsonObject | undefined;
  ending?: { result: Json } | { failure: Failure } | undefined;
}

/** By frame: the last that its function has reported. */
export const latestProgress = new Table<Json>("progress");

function isDue(frame: Frame | undefined): boolean {
  const history = frame?.admitted ? frame.history : undefined;
  return history !== undefined && (history.seen < history.outcomes || history.hasMail === true);
}

export function syncWorkflowTasks(ctx: RunContext): void {
  const { run, machine } = ctx;
  for (const task of run.tasks)
    if (
      (task.kind === "workflow" || task.kind === "blocked") &&
      task.frame !== undefined &&
      !isDue(machine.frame(task.frame))
    )
      removeTask(ctx, task);
  for (const frame of run.engine.frames) {
    const hasTask = (task: Task): boolean =>
      (task.kind === "workflow" || task.kind === "blocked") && task.frame === frame.id;
    if (isDue(frame) && !run.tasks.some(hasTask)) addWorkflowTask(ctx, frame);
  }
}

export function frameOf({ machine }: RunContext, task: WorkflowTask): CodeFrame {
  const frame = machine.frame(task.frame);
  if (!frame || !isCode(frame)) throw new Error(`the function of workflow '${task.step}' has no frame`);
  return frame;
}

/** @param providers The capabilities of the worker that ran the function, which may be newer than those of the run. */
export function recordTurn(ctx: RunContext, task: WorkflowTask, turn: Turn, providers: Provider[]): void {
  const {
    calls,
    progress,
    findings = [],
    races,
    transactions,
    defaults,
    patches,
    continuation,
    returned,
    ending,
  } = turn;
  const { machine, cells } = ctx;
  const frame = frameOf(ctx, task);
  removeTask(ctx, task);
  const block = blockOfFunction(ctx, frame.id);
  if (block) removeTask(ctx, block);
  if (defaults && frame.history.seen < 0) origins.update(cells, frame.id, { defaults });
  if (findings.length === 0 && isBetweenCalls(frame)) frame.history.firstEffect = ctx.run.counts.effects;
  frame.history.seen = frame.history.outcomes;
  frame.history.transactions = transactions;
  frame.history.hasMail = undefined;
  for (const { index, types } of turn.receiving ?? []) {
    const { pending } = frame.passes.find(({ step }) => step === index) ?? {};
    if (pending?.kind === "AwaitMessage") pending.types = types;
  }
  for (const news of progress) {
    machine.note("progress", frame.id, null, { progress: news });
    latestProgress.set(cells, frame.id, news);
  }
  if (patches) patchesUsed.set(cells, frame.id, patches);
  frame.history.isPatched = patches && true;
  if (continuation) askToContinue(ctx, continuation);
  frame.history.raced = races?.raced;
  frame.history.lost = races?.lost;
  frame.history.hasReturned = returned && true;
  if (returned) heldResults.set(cells, frame.id, returned.result);
  if (!ending) {
    for (const { call, approval = PLAIN_APPROVAL, warning } of calls) {
      if (call.kind === "step") raiseFlags(ctx, call, approval, providers);
      if (warning) askPerson(call, warning);
    }
    addCalls(machine, frame, calls);
  }
  for (const finding of findings) applyFinding(ctx, frame, finding);
  if (ending) endFunction(machine, frame, ending);
  drive(machine);
}

function isBetweenCalls({ history, passes, work }: CodeFrame): boolean {
  return (
    !history.transactions &&
    !history.earlier?.left &&
    work.length === 0 &&
    passes.every(({ call }) => call && isWait(call))
  );
}

/** The name of a call that may have lost a race, and would take an approval, an event or a message all the same. */
export function unsureLoser(
  ctx: RunContext,
  frame: CodeFrame,
  { calls, races }: Turn,
  providers: Provider[],
): string | undefined {
  if (!races?.unsure.length) return undefined;
  const listens = ({ kind, step }: FlowCall): boolean =>
    kind === "waitFor" ||
    kind === "receive" ||
    Boolean(step.approval) ||
    Boolean(providerFor(providers, step.capability, step.domain ?? null)?.requiresApproval);
  const listening = ctx.machine.active().filter(isListening);
  const recorded = frame.passes.filter(
    ({ step, trail }) => races.unsure.includes(step) && listening.some(({ pass }) => pass.trail.startsWith(trail)),
  );
  const made = calls.filter(({ call }, offset) => races.unsure.includes(frame.history.calls + offset) && listens(call));
  return [...recorded, ...made][0]?.call?.step.storeAs;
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

export function suspendTurn(ctx: RunContext, task: WorkflowTask, cause: Cause): void {
  removeTask(ctx, task);
  suspendFunction(ctx, frameOf(ctx, task), cause);
}

/** Why a new call is bound to be refused, if that is because the function has it wrong. */
export function mistakeIn(ctx: RunContext, { calls }: Turn, providers: Provider[]): string | undefined {
  for (const { call, inputs } of calls) {
    const { capability, domain = null, workflowId } = call.step;
    const input = member(inputs, "input");
    const isServed =
      capability === "audit" || (providerOf(ctx, capability, domain) ?? providerFor(providers, capability, domain));
    if (call.kind === "step" && !isServed) {
      const names = providers.map(({ id }) => id);
      return `flow.step: no handler serves '${capability}'${domain === null ? "" : ` in domain '${domain}'`}; ${hint(capability, names, "there are")}`;
    }
    const isKnownList = call.kind === "forEach" && ctx.machine.program.find(workflowId ?? "");
    const problem =
      workflowId &&
      !isKnownList &&
      problemWithCall(ctx.machine.program, workflowId, isObject(input) ? input : {}, "names");
    if (problem) return `flow.${call.kind}: ${problem}`;
  }
  return undefined;
}

/** A function has moved by itself, after its turn was recorded. What it then wanted is not done. */
export function tellOfStray(ctx: RunContext, workflow: string, why: string): void {
  const message = `The function of '${workflow}' went on by itself in run ${ctx.run.id}, and what it then asked for was not done: ${why}.`;
  alert(ctx, { severity: "error", source: "run", message, needs_person: true }, ["stray", workflow]);
}
