// Takes the claim that an execution needs before it may act.
import { STEP_STOPPED } from "../run/for-each/for-each.js";
import { stop } from "../run/lifecycle.js";
import type { LockHolder } from "../run/run.js";
import { claim, type Claim, type Claimed } from "../run/tasks/claims.js";
import { unlessStopped } from "../store/limits/semaphores.js";
import { Refused } from "../store/runs/update.js";
import type { Cancellation } from "./brake.js";
import type { WorkerContext } from "./context.js";

interface Claimant {
  runId: string;
  task: number;
  holder: LockHolder;
  /** Ends the wait for replicas. An execution that has been stopped does not start, but gives its claim back. */
  cancellation: Cancellation;
}

/** Null when the execution must not start. A claim that a failover has lost is made again. */
export async function takeClaim(worker: WorkerContext, claimant: Claimant, terms: Claim): Promise<Claimed> {
  const { runId, cancellation } = claimant;
  for (;;) {
    const claimed = await claimIfAllowed(worker, claimant, terms);
    if (!claimed || worker.store.replicas.wanted === 0) return claimed;
    const confirmed = worker.persist(async ({ replicas }) => (cancellation.why ? null : replicas.readRun(runId)));
    const run = await cancellation.unlessPulled(confirmed);
    if (cancellation.why) return claimed;
    if (run?.tasks.some((held) => held.kind === "work" && held.claim === terms.token)) return claimed;
  }
}

/** It is not allowed once the job has been lost, nor in an item whose step has stopped. */
async function claimIfAllowed(worker: WorkerContext, claimant: Claimant, terms: Claim): Promise<Claimed> {
  const { runId, task, holder, cancellation } = claimant;
  const { keys, jobs } = worker.store;
  try {
    return await worker.change(runId, (ctx) => claim(ctx, task, terms), {
      along: (_, run) => ({ guards: [jobs.whileHeldBy(holder), ...unlessStopped(keys, run)] }),
    });
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
  }
  if (await worker.persist(({ jobs }) => jobs.isHeldBy(holder))) {
    await worker.change(runId, (ctx) => stop(ctx, STEP_STOPPED), { own: task });
  } else {
    cancellation.pull("lock_lost");
  }
  return null;
}
