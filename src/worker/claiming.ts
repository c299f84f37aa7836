// Takes the claim that an execution needs before it may act.
import { STEP_STOPPED } from "../run/for-each/for-each.js";
import { stop } from "../run/lifecycle.js";
import type { Holder } from "../run/run.js";
import { claim, type Claim, type Claimed } from "../run/tasks/claims.js";
import { unlessStopped } from "../store/limits/semaphores.js";
import { Refused } from "../store/runs/update.js";
import type { Brake } from "./brake.js";
import type { Station } from "./context.js";

interface Claimant {
  runId: string;
  task: number;
  holder: Holder;
  /** Ends the wait for replicas. An execution that has been stopped does not start, but gives its claim back. */
  brake: Brake;
}

/** Null when the execution must not start. A claim that a failover has lost is made again. */
export async function takeClaim(station: Station, claimant: Claimant, terms: Claim): Promise<Claimed> {
  const { runId, brake } = claimant;
  for (;;) {
    const claimed = await claimIfAllowed(station, claimant, terms);
    if (!claimed || station.store.replicas.wanted === 0) return claimed;
    const confirmed = station.persist(async ({ replicas }) => (brake.why ? null : replicas.readRun(runId)));
    const run = await brake.unlessPulled(confirmed);
    if (brake.why) return claimed;
    if (run?.tasks.some((held) => held.kind === "work" && held.claim === terms.token)) return claimed;
  }
}

/** It is not allowed once the job has been lost, nor in an item whose step has stopped. */
async function claimIfAllowed(station: Station, claimant: Claimant, terms: Claim): Promise<Claimed> {
  const { runId, task, holder, brake } = claimant;
  const { keys, jobs } = station.store;
  try {
    return await station.change(runId, (host) => claim(host, task, terms), {
      along: (_, run) => ({ guards: [jobs.whileHeldBy(holder), ...unlessStopped(keys, run)] }),
    });
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
  }
  if (await station.persist(({ jobs }) => jobs.isHeldBy(holder))) {
    await station.change(runId, (host) => stop(host, STEP_STOPPED), { own: task });
  } else {
    brake.pull("lock_lost");
  }
  return null;
}
