// What can stand between a task and its execution: a pause, crashes, a backoff, a missing handler, limits.
import { refusal } from "../agents/agent.js";
import type { Crashes } from "../engine/state.js";
import { waitOutPause } from "../operations/admin/pauses.js";
import { askAdmission, leaveLine, withdrawAdmission } from "../operations/limits/admission.js";
import { findTask } from "../run/context.js";
import { markUnserved } from "../run/tasks/claims.js";
import type { Failed, Succeeded } from "../run/tasks/outcomes.js";
import type { ActiveJob } from "../store/job-queue.js";
import type { WorkerContext } from "./context.js";
import type { Execution } from "./execution.js";
import type { Lease } from "./lease.js";
import { undoItems } from "./processors/for-each-undo.js";
import { SUSPECT_AFTER } from "./quarantine.js";

const MAX_CRASHES = 5;
export const TRY_AGAIN_MS = 1000;
/** Long enough for a deploy. Then the undo fails, since only a failed one can be resolved by a person. */
const MAX_UNSERVED_UNDO_DELIVERIES = 600;

export const CRASHED: Failed = {
  kind: "failure",
  reason: "worker_crashed",
  message: `it was delivered ${MAX_CRASHES} times, and its worker was lost each time`,
  retry: false,
  acted: true,
  isDefect: true,
};

export function keepsCrashing({ crashes }: ActiveJob): boolean {
  return crashes.count >= MAX_CRASHES;
}

/** Those of this attempt, which its job counts, and those of the earlier ones. */
export function crashesOf({ crashes: own }: ActiveJob, { assignment: { crashes: earlier } }: Execution): Crashes {
  return { count: own.count + earlier.count, afterMs: Math.max(own.afterMs, earlier.afterMs) };
}

export function isSuspect(job: ActiveJob, execution: Execution): boolean {
  return crashesOf(job, execution).count >= SUSPECT_AFTER;
}

/** A task that may have to wait for anything goes through its queue. */
export function mayStartAtOnce({ executor, assignment, pausedBy }: Execution): boolean {
  const limits = executor.kind === "ready" ? executor.limits : undefined;
  return (
    pausedBy === undefined &&
    executor.kind !== "unserved" &&
    !(assignment.kind === "undo" && assignment.effect.items) &&
    (limits?.concurrency ?? limits?.rate) === undefined &&
    assignment.crashes.count < SUSPECT_AFTER
  );
}

/** An undo waits for a bad deploy to be mended before it uses up its attempts. */
function whyUnfit({ deliveries }: ActiveJob, { executor }: Execution): Promise<string | null> | undefined {
  const mayWait = deliveries <= MAX_UNSERVED_UNDO_DELIVERIES;
  return mayWait && executor.kind === "ready" ? executor.whyUnfit?.() : undefined;
}

/** False if the job has been put back, or its task has gone. It may replace the executor with an outcome. */
export async function meetPreconditions(worker: WorkerContext, lease: Lease, execution: Execution): Promise<boolean> {
  const { job, runId } = lease;
  const { task, assignment, pausedBy } = execution;
  if (pausedBy !== undefined) {
    // In its limiter's line, it would hold up other workflows' calls.
    const limits = execution.executor.kind === "ready" && execution.executor.limits;
    if (limits) await leaveLine(worker.store, limits);
    return waitOutPause(worker.store, job, pausedBy).then(() => false);
  }
  if (keepsCrashing(job)) execution.executor = CRASHED;
  const { executor } = execution;
  const endWith = (outcome: Succeeded | Failed | null): boolean => {
    if (outcome) execution.executor = outcome;
    return outcome !== null;
  };

  if (assignment.kind === "undo") {
    const early = assignment.notBefore - worker.store.clock.now();
    if (early > 0) return job.postpone(early).then(() => false);
    if (assignment.effect.items)
      return endWith(await undoItems(worker, job, assignment.effect, assignment.effect.items));
    if (executor.kind === "unserved" && job.deliveries > MAX_UNSERVED_UNDO_DELIVERIES) {
      return endWith(refusal("refused", executor.why));
    }
  }
  const why = executor.kind === "unserved" ? executor.why : await whyUnfit(job, execution);
  if (why) {
    await worker.update(runId, (ctx) => markUnserved(ctx, task, why));
    return job.poll(TRY_AGAIN_MS).then(() => false);
  }
  if (execution.wasUnserved) await worker.update(runId, (ctx) => markUnserved(ctx, task, null));

  return isAdmitted(worker, lease, execution);
}

/** The last of them. Even an agent without limits may have been taken out of service. */
async function isAdmitted(worker: WorkerContext, { job, runId }: Lease, execution: Execution): Promise<boolean> {
  const { task, executor } = execution;
  const limits = executor.kind === "ready" && executor.limits;
  if (!limits) return true;
  const admission = await worker.persist((store) => askAdmission(store, limits, job.lease.guard));
  if (typeof admission === "string") execution.executor = limits.refusal?.(admission) ?? executor;
  if (typeof admission === "string" || admission === 0) return true;
  if (await worker.update(runId, (ctx) => findTask(ctx, task) !== undefined)) await job.postpone(admission);
  // A call that was cancelled while it asked would hold up those behind it.
  else await worker.persist((store) => withdrawAdmission(store, limits));
  return false;
}
