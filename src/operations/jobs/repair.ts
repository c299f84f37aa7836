// Adds the jobs that a run has lost.
import type { RunContext } from "../../run/context.js";
import { hasJob, isJobless, ownerOf, type InlineOwner, type Task } from "../../run/tasks/task.js";
import { loseOwner } from "../../run/tasks/claims.js";
import { parseAddress } from "../../store/keys.js";
import type { RunStore } from "../../store/run-store.js";
import { update } from "../runs/update.js";
import { addJob, addTaskJobs, runJob } from "./dispatch.js";

/**
 * An inline step whose owner is lost gets a job of its own.
 * @param own The delivery that asks, which is running no inline step at the moment.
 */
export async function restoreJobs(store: RunStore, ctx: RunContext, tasks: Task[], own?: InlineOwner): Promise<void> {
  await addTaskJobs(store, ctx, tasks.filter(hasJob));
  for (const { id, address, lock } of tasks.flatMap((task) => ownerOf(task) ?? [])) {
    const isOwn = address === own?.address && lock === own.lock;
    if (!isOwn && (await store.jobs.leaseOf(parseAddress(address))) === lock) continue;
    await update(store, ctx.run.id, (latest) => loseOwner(latest, id));
  }
}

/** The same for all the jobs of a run. */
export async function repair(store: RunStore, runId: string): Promise<RunContext> {
  const ctx = await update(store, runId, (ctx) => ctx);
  const { run } = ctx;
  if (run.tasks.some(isJobless)) return ctx;
  if (run.status === "pending" || (run.item && run.endedAt === null)) await addJob(store, runJob(ctx));
  await restoreJobs(store, ctx, run.tasks);
  return ctx;
}
