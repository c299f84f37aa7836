// Takes the claim that an execution needs before it may act.
import { claim, type Claim, type Claimed } from "../host/claims.js";
import { STEP_STOPPED } from "../host/fans.js";
import { stop } from "../host/lifecycle.js";
import { unlessStopped } from "../store/lines.js";
import { Refused } from "../store/records.js";
import type { Brake } from "./brake.js";
import type { Station } from "./station.js";

/**
 * Null when the execution must not start. A claim that a failover has lost is made again.
 * @param brake Ends the wait for replicas. An execution that has been stopped does not start, but gives its claim back.
 */
export async function takeClaim(
  station: Station,
  runId: string,
  task: number,
  terms: Claim,
  brake: Brake,
): Promise<Claimed> {
  for (;;) {
    const claimed = await claimUnlessStopped(station, runId, task, terms);
    if (!claimed || station.store.replicas.wanted === 0) return claimed;
    const confirmed = station.persist(async ({ replicas }) => (brake.why ? null : replicas.readRun(runId)));
    const run = await brake.unlessPulled(confirmed);
    if (brake.why) return claimed;
    if (run?.tasks.some((held) => held.kind === "work" && held.claim === terms.token)) return claimed;
  }
}

async function claimUnlessStopped(station: Station, runId: string, task: number, terms: Claim): Promise<Claimed> {
  const { keys } = station.store;
  try {
    return await station.change(runId, (host) => claim(host, task, terms), {
      along: (_, run) => unlessStopped(keys, run),
    });
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    await station.change(runId, (host) => stop(host, STEP_STOPPED), { own: task });
    return null;
  }
}
