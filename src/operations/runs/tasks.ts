// What a worker does to a run's record, before it acts and after.
import type { RunContext } from "../../run/context.js";
import { type Run } from "../../run/run.js";
import { report, type Report } from "../../run/tasks/reports.js";
import { readReplicatedHead } from "../../store/record/read.js";
import type { Commit, Guard, RunStore } from "../../store/run-store.js";
import { unlessStopped } from "../limits/semaphores.js";
import { update, type UpdateOptions } from "./update.js";

/**
 * Makes a change that may claim a task, on condition that the worker still has the task's job. An item's task is claimed
 * only while its `x-for-each` goes on. Throws `Refused` otherwise.
 */
export function claimTask<Result>(
  store: RunStore,
  runId: string,
  lease: Guard,
  change: (ctx: RunContext) => Result,
  { token, reads }: { token: string; reads?: string[] | undefined },
): Promise<Result> {
  const along = (_: Result, run: Run): Partial<Commit> => {
    const claims = run.item && run.tasks.some((task) => task.kind === "work" && task.claim === token);
    return { guards: claims ? [lease, ...unlessStopped(store, run)] : [lease] };
  };
  return update(store, runId, change, { reads, along });
}

/** Whether enough replicas have the claim. If not, a failover has lost it. */
export async function isClaimReplicated(store: RunStore, runId: string, token: string): Promise<boolean> {
  const run = await readReplicatedHead(store, runId);
  return run !== null && run.tasks.some((task) => task.kind === "work" && task.claim === token);
}

/** A result counts whoever brings it, so this needs no lease. */
export function completeTask(store: RunStore, runId: string, told: Report, options?: UpdateOptions): Promise<void> {
  return update(store, runId, (ctx) => report(ctx, told), { own: told.task, durable: true, ...options });
}
