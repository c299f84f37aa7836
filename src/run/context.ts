import { wakeAt } from "../engine/answer.js";
import type { Cells } from "../engine/cells.js";
import { setClock } from "../engine/lifecycle.js";
import { inputsOf, Machine, type At } from "../engine/machine.js";
import { mayAct } from "../engine/program.js";
import type { Frame, TraceEntry } from "../engine/state.js";
import { providerFor } from "../language/providers.js";
import { member, type JsonObject } from "../util/json.js";
import type { AgentRoute, CatalogVersion, Provider } from "./catalog.js";
import type { Notice } from "./documents/notices.js";
import { isOver, listsAbove, type Mail, type Run, type Slot } from "./run.js";
import type { Task, UndoTask, WorkflowTask, WorkTask } from "./tasks/task.js";

/** What a run passes on to the one that continues it. */
export interface Successor {
  input: JsonObject;
  head: Partial<Run>;
  mail: Mail | undefined;
  slots: Slot[];
}

/** One transition of one run. Like the engine it wraps, it does no I/O: it rewrites `run` and lists what to publish. */
export class RunContext {
  readonly trace: TraceEntry[] = [];
  readonly notices: Notice[] = [];
  readonly audit: JsonObject[] = [];
  readonly commit = { isStored: false };
  /** Set by the transition in which the run continues as new. */
  successor: Successor | undefined;
  readonly machine: Machine;
  /** When the run last changed before this. */
  readonly changedAt: number;
  /** Tasks with a higher id are this transition's. */
  readonly tasksBefore: number;

  /** @param catalogVersion The version that the run is on or, until it starts, the current one. */
  constructor(
    readonly run: Run,
    readonly cells: Cells,
    readonly catalogVersion: CatalogVersion,
    now: number,
  ) {
    this.changedAt = run.engine.now;
    this.tasksBefore = run.counts.tasks;
    setClock(run.engine, now);
    this.machine = new Machine(catalogVersion.program, run.engine, cells, this.trace);
    this.machine.hasMuchToLose = () => hasMuchToLose(run);
  }

  get now(): number {
    return this.run.engine.now;
  }

  /** When time alone will next change the run. */
  get nextDeadline(): number | null {
    const { run, machine } = this;
    const { retries } = run.undoing;
    let time = Math.min(run.deadline === null || isOver(run) ? Infinity : run.deadline + 1, wakeAt(machine));
    for (const { dueAt } of run.tasks) time = Math.min(time, dueAt ?? Infinity);
    if (retries && !run.tasks.some(({ kind }) => kind === "undo"))
      for (const { at } of retries) time = Math.min(time, at);
    return time === Infinity ? null : time;
  }

  /** Adds an entry to the audit log, which outlives the run. */
  record(type: string, entry: JsonObject): void {
    const { id, item } = this.run;
    const origin = item && { item_of: listsAbove(this.run).map(({ run }) => run), item_index: item.index };
    const workflow = Array.isArray(entry.path) ? entry.path.at(-1) : null;
    const inCode = typeof workflow === "string" && this.machine.program.find(workflow)?.workflow.code;
    this.audit.push({
      type,
      at: timestamp(this.now),
      run_id: id,
      ...origin,
      ...entry,
      ...(inCode && { in_code: true }),
    });
  }
}

/** Whether failing now could undo something, or end a run that has long gone on. @param own How many of its effects are known not to have acted. */
export function hasMuchToLose({ counts, retryOf, item, continues }: Run, own = 0): boolean {
  return (
    counts.effects + (retryOf?.unadopted.length ?? 0) > own || item?.stopOnError === true || continues !== undefined
  );
}

export function timestamp(ms: number): string {
  return new Date(ms).toISOString();
}

export type Placed = Pick<Task, "id" | "step" | "frames" | "action" | "dueAt">;

/** The members that every task has. `frame` is absent for one that belongs to the run as a whole. */
export function newTask({ run, machine }: RunContext, step: string, frame?: Frame): Placed {
  const frames = [];
  for (let above = frame; above && above.parent !== null; above = machine.frame(above.parent)) {
    frames.unshift({ id: above.id, workflow: above.workflow });
  }
  return { id: ++run.counts.tasks, step, frames, action: null, dueAt: null };
}

/** A task that answers the action which the step is waiting for. */
export function taskFor(ctx: RunContext, { step, frame, pass }: At): Placed {
  const task = newTask(ctx, step.storeAs, frame);
  task.action = pass.pending?.id ?? null;
  return task;
}

export function removeTask({ run }: RunContext, task: Task): void {
  run.tasks = run.tasks.filter(({ id }) => id !== task.id);
}

export function findTask({ run }: RunContext, id: number): Task | undefined {
  return run.tasks.find((task) => task.id === id);
}

/** The step that waits for the task, unless it has moved on. */
export function stepOf({ machine }: RunContext, { action }: Pick<Task, "action">): At | undefined {
  return action === null ? undefined : machine.awaiting(action);
}

export function earliest(...times: (number | null)[]): number | null {
  const time = times.reduce<number>((least, time) => Math.min(least, time ?? Infinity), Infinity);
  return time === Infinity ? null : time;
}

export function providerOf(
  { catalogVersion, run }: RunContext,
  capability: string,
  domain: string | null,
): Provider | undefined {
  return (
    providerFor(catalogVersion.catalog.providers, capability, domain) ??
    (run.providers && providerFor(run.providers, capability, domain))
  );
}

export function delegateOf({ catalogVersion }: RunContext, at: At): AgentRoute | undefined {
  return catalogVersion.catalog.agents.find(({ id }) => id === member(inputsOf(at), "agent"));
}

export function isIdempotent(ctx: RunContext, at: At): boolean {
  const { capability, domain } = at.step;
  if (at.pass.raised?.atMostOnce) return false;
  return (capability === "delegate" ? delegateOf(ctx, at) : providerOf(ctx, capability, domain))?.idempotent ?? false;
}

/**
 * The number in the step's idempotency key. Retries share one, unless the step is an effect that is not idempotent:
 * what that did has been undone, and its far end must not take the retry for a repeat.
 */
export function keyNumberOf(ctx: RunContext, at: At): number {
  const { pending, keptKey } = at.pass;
  if (keptKey !== undefined) return keptKey;
  const acts = mayAct(at.step);
  const shared = pending?.kind === "InvokeCapability" && (!acts || isIdempotent(ctx, at));
  return shared ? pending.key : (pending?.id ?? 0);
}

export function agentName(agent: string): string {
  return `agent ${agent}`;
}

/** What the task keeps busy, for sharing out a worker's slots. */
export function capabilityOf(ctx: RunContext, task: WorkTask | UndoTask | WorkflowTask): string {
  if (task.kind === "workflow") return `workflow ${task.step}`;
  if (task.kind === "undo") return task.capability ?? task.step;
  if (task.agent !== undefined) return agentName(task.agent);
  return task.duty === "step" ? (stepOf(ctx, task)?.step.capability ?? "") : task.duty;
}
