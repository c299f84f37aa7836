// A change that moves a run on. Its commit also gives the next step to the worker that makes it, so that a step takes
// one request. An inline step runs in the job that the worker has, and an eager step or undo in a new job of its own.
import { jobIdOf, needsNoJob, queueOf, taskJob, type Handover } from "../operations/jobs/dispatch.js";
import { capabilityOf, type RunContext } from "../run/context.js";
import { claim, reached } from "../run/tasks/claims.js";
import { isExecutable, isInline, ownerOf, type UndoTask, type WorkTask } from "../run/tasks/task.js";
import { QUEUES } from "../store/keys.js";
import { isTracing } from "../util/tracing.js";
import type { WorkerContext } from "./context.js";
import { openSpans, type Execution } from "./execution.js";
import { GroupCommit } from "./group-commit.js";
import type { Lease } from "./lease.js";
import { mayStartAtOnce } from "./preconditions.js";
import { INLINE_STEPS } from "./slots.js";

/** A run goes on ahead of those that wait for this long. Then its next step queues behind them, as a job. */
const TIME_SLICE_MS = 1000;

export interface AdvanceTerms {
  /** Nothing is lost if the change is not stored at once. */
  mayGroup?: boolean;
  /** The workflow task whose job this is. */
  own?: number;
}

/** `advance` and `handover` are for `update`, and may be called again if that starts over. */
export class Advance {
  next: Execution | null = null;
  /** That of the next execution. */
  private readonly token: string;
  private readonly isSliceOver: boolean;
  private readonly group: GroupCommit | undefined;
  /** The slot for want of which a new run's first step is not eager. */
  private lacking: [queue: string, capability: string] | undefined;
  /** By task: the eager jobs of the commits that it has sent. */
  private readonly taken = new Map<number, Execution["eager"]>();
  private hasWaited = false;

  constructor(
    private readonly worker: WorkerContext,
    private readonly lease: Lease,
    /** When the run's time slice began. */
    private readonly since: number,
    private readonly prepare: (ctx: RunContext, task: number, token: string) => Execution | null,
    private readonly terms: AdvanceTerms,
  ) {
    this.token = worker.store.ids.token();
    this.isSliceOver = worker.store.clock.now() - since > TIME_SLICE_MS;
    // A span belongs to a step that is stored.
    this.group = terms.mayGroup && !isTracing() ? new GroupCommit(worker, lease) : undefined;
    lease.moveOn();
    worker.eager?.noteStep(lease.delivered);
  }

  private get mustYield(): boolean {
    return this.isSliceOver || this.worker.phase === "stopping";
  }

  readonly advance = (ctx: RunContext): Promise<void> | undefined => {
    const { worker, group } = this;
    if (group) return group.fill(ctx, () => this.pick(ctx)).then((next) => this.keep(ctx, next));
    const turns = worker.functions.run(ctx, this.terms.own);
    return turns ? turns.then(() => this.keep(ctx, this.pick(ctx))) : this.keep(ctx, this.pick(ctx));
  };

  private keep(ctx: RunContext, next: Execution | null): Promise<void> | undefined {
    const { worker, lease, lacking } = this;
    this.next = next;
    if (next || !lacking || this.hasWaited || ctx.run.priority === "high") return undefined;
    this.hasWaited = true;
    return worker.eager?.waitToBorrow(lease.delivered, ...lacking)?.then(() => this.keep(ctx, this.pick(ctx)));
  }

  readonly handover = ({ run }: RunContext): Handover => {
    const { job, delivered } = this.lease;
    const { next } = this;
    const left = [];
    if (!next || next.eager) {
      const isOver = !run.tasks.some(({ id }) => jobIdOf(run.id, id) === job.id);
      if (isOver && job.queue !== QUEUES.runs && job.queue !== QUEUES.nested) left.push(job);
      if (!next && delivered.queue === QUEUES.runs && (run.tasks.length > 0 || needsNoJob(run))) left.push(delivered);
    }
    const timeSlice = this.mustYield ? undefined : { queue: job.queue, since: this.since };
    return { eager: next?.eager?.plan, left, timeSlice };
  };

  private pick(ctx: RunContext): Execution | null {
    const { lease } = this;
    this.lacking = undefined;
    const next = this.pickAgain(ctx) ?? this.pickNew(ctx);
    if (next) openSpans(ctx, next);
    lease.task = next?.task ?? null;
    lease.nextJob = next?.eager?.job;
    // An item's claim needs a guard that this commit lacks, and a wait for replicas has to be one that can be stopped.
    if (next && !ctx.run.item && this.worker.store.replicas === 0) claimAtOnce(ctx, next);
    return next;
  }

  /** It has a step already if the reply to this very commit was lost. */
  private pickAgain(ctx: RunContext): Execution | null {
    const { lease, token } = this;
    const task = ctx.run.tasks.find(
      (task) => isExecutable(task) && (task.eager === token || ownerOf(task)?.id === lease.id),
    );
    if (!task) return null;
    const execution = this.prepare(ctx, task.id, token);
    if (ownerOf(task)) return execution && mayStartAtOnce(execution) ? execution : null;
    return execution && { ...execution, eager: this.taken.get(task.id) };
  }

  private pickNew(ctx: RunContext): Execution | null {
    const { worker, lease, token } = this;
    if (this.mustYield || lease.cancellation.why !== null || worker.quarantine.isOn) return null;
    for (const task of reached(ctx)) {
      const execution = this.isOnItsQueue(task) && this.prepare(ctx, task.id, token);
      if (!execution || !mayStartAtOnce(execution)) continue;
      const isTaken = isInline(task) ? this.takeInline(ctx, task) : this.takeEagerly(ctx, task, execution);
      if (isTaken) return execution;
    }
    return null;
  }

  /** A task's job has one slot of its own queue. A run's job has slots apart, for the steps of any queue that the worker takes. */
  private isOnItsQueue(task: WorkTask | UndoTask): boolean {
    const own = this.lease.job.queue;
    if (own !== QUEUES.runs) return own === queueOf(task);
    return task.kind === "work" && this.worker.resources.queues.includes(task.queue);
  }

  private takeInline(ctx: RunContext, task: WorkTask): boolean {
    const { job, delivered, owner } = this.lease;
    const capability = job.queue === QUEUES.runs ? INLINE_STEPS : capabilityOf(ctx, task);
    if (this.worker.slots.get(job.queue)?.reassign(delivered, capability) === false) return false;
    task.carrier = owner;
    return true;
  }

  private takeEagerly(ctx: RunContext, task: WorkTask | UndoTask, execution: Execution): boolean {
    const plan = taskJob(ctx, task);
    const job = plan.delayMs === 0 && this.worker.eager?.consumers.eager(plan, this.token);
    if (!job || !this.takeSlot(plan.queue, capabilityOf(ctx, task))) return false;
    task.eager = this.token;
    plan.lease = job.lease;
    this.taken.set(task.id, (execution.eager = { plan, job }));
    return true;
  }

  private takeSlot(queue: string, capability: string): boolean {
    const { eager, slots } = this.worker;
    const { job, delivered } = this.lease;
    if (job.queue !== QUEUES.runs) return slots.get(queue)?.reassign(delivered, capability) ?? false;
    if (eager?.borrow(delivered, queue, capability)) return true;
    this.lacking ??= [queue, capability];
    return false;
  }
}

/** In the commit that is being made anyway, unless the task has to be admitted first. */
export function claimAtOnce(ctx: RunContext, execution: Execution): void {
  const { task, token, executor } = execution;
  if (executor.kind === "ready" && executor.claim && !executor.limits && execution.pausedBy === undefined) {
    execution.claimed = claim(ctx, task, { token, ...executor.claim });
  }
}
