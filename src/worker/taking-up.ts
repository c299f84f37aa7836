// What a worker decides about a task before it acts: whether it can, on which terms, and its claim.
import { NotLoaded } from "../engine/cells.js";
import { NEVER_COMPENSATED } from "../engine/program.js";
import type { Offer } from "../executors/executor.js";
import type { RunContext } from "../run/context.js";
import { assignmentOf, type Assignment } from "../run/tasks/assignments.js";
import { claim, type Claimed } from "../run/tasks/claims.js";
import { findTask } from "../run/tasks/tasks.js";
import { uniqueToken } from "../store/unique.js";
import { isTracing } from "../util/tracing.js";
import type { WorkerContext } from "./context.js";
import { offerFor } from "./offers.js";
import { ancestryOf, type Ancestry } from "./telemetry/spans.js";

export interface Taken {
  task: number;
  /** Unique to this execution. */
  token: string;
  assignment: Assignment;
  offer: Offer;
  wasUnserved: boolean;
  ancestry?: Ancestry;
  /** Absent if the claim has yet to be made. */
  claimed?: Claimed;
}

/** Changes nothing. Null when the task no longer wants a worker. */
export function consider(worker: WorkerContext, ctx: RunContext, task: number, token: string): Taken | null {
  const assignment = assignmentOf(ctx, task);
  if (!assignment) return null;
  const wasUnserved = "unserved" in (findTask(ctx, task) ?? {});
  return {
    task,
    token,
    assignment,
    offer: offerFor(worker.equipment, assignment, worker.store.clock.now()),
    wasUnserved,
  };
}

/** Makes the claim in the same commit, unless something has to be asked before it or waited for after it. */
export function takeUp({ store }: WorkerContext, ctx: RunContext, taken: Taken): Taken {
  const { task, token, offer } = taken;
  if (offer.kind !== "ready") return taken;
  taken.ancestry = ancestryOf(ctx, task);
  if (!offer.claim) taken.claimed = { effect: null };
  else if (!offer.admit && !ctx.run.item && store.replicas.wanted === 0) {
    taken.claimed = claim(ctx, task, { token, ...offer.claim });
  }
  return taken;
}

/** A step that this worker has just added, and that changes nothing, need not ask Redis again. */
export function takeUpFromMemory(worker: WorkerContext, runId: string, task: number): Taken | null {
  const ctx = isTracing() ? undefined : worker.store.recent.peek(runId);
  try {
    const taken = ctx && consider(worker, ctx, task, uniqueToken());
    return ctx && taken && changesNothing(taken) ? takeUp(worker, ctx, taken) : null;
  } catch (error) {
    if (error instanceof NotLoaded) return null;
    throw error;
  }
}

function changesNothing({ assignment, offer }: Taken): boolean {
  return (
    assignment.kind === "handler" &&
    !NEVER_COMPENSATED.has(assignment.capability) &&
    offer.kind === "ready" &&
    !offer.claim
  );
}
