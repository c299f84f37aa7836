// Adds the jobs that a run has lost.
import type { RunContext } from "../../run/context.js";
import { loseOwner } from "../../run/tasks/claims.js";
import { ownerOf } from "../../run/tasks/task.js";
import type { ActiveJob } from "../../store/job-queue.js";
import { addressOf, parseAddress } from "../../store/keys.js";
import type { RunStore } from "../../store/run-store.js";
import { update } from "../runs/update.js";

/**
 * An inline step whose owner is lost gets a job of its own.
 * @param own The job that asks, which is running no inline step at the moment.
 */
export async function repair(store: RunStore, runId: string, own?: ActiveJob): Promise<RunContext> {
  const ctx = await update(store, runId, (ctx) => ctx, { restores: true });
  for (const { id, address, lock } of ctx.run.tasks.flatMap((task) => ownerOf(task) ?? [])) {
    const isOwn = own && address === addressOf(own) && lock === own.lease.token;
    if (!isOwn && (await store.jobs.leaseOf(parseAddress(address))) === lock) continue;
    await update(store, runId, (latest) => loseOwner(latest, id));
  }
  return ctx;
}
