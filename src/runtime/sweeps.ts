// Chores that catch what no job will: deadlines, missing jobs, leftover jobs. Each does a bounded amount a second.
import { setTimeout as sleep } from "node:timers/promises";
import { InvoqError } from "../errors.js";
import { parsePlace } from "../store/job-shape.js";
import { putOff, strike, takeDue } from "../store/schedule.js";
import { FIRST_CHECK_MS } from "../store/writes.js";
import type { Station } from "./station.js";

const LONGEST_UNCHECKED_MS = 3_600_000;

export interface Sweep {
  /** A sorted set, scored by when each member is due. */
  key: string;
  everyMs: number;
  batch: number;
  /** Whether a full batch is followed by the next at once. */
  urgent: boolean;
  visit: (member: string) => Promise<unknown>;
}

export function sweepsOf({ store }: Station): Sweep[] {
  const { keys, records, jobs, clock } = store;
  return [
    { key: keys.due, everyMs: 250, batch: 100, urgent: true, visit: (runId) => records.change(runId, () => undefined) },
    {
      key: keys.open,
      everyMs: 1000,
      batch: 50,
      urgent: false,
      async visit(runId) {
        const idleSince = await records.repair(runId);
        // The longer a run has been still, the less often it is looked at.
        const pause = Math.min(Math.max(clock.now() - idleSince, FIRST_CHECK_MS), LONGEST_UNCHECKED_MS);
        await putOff(store, keys.open, runId, clock.now() + pause);
      },
    },
    {
      key: keys.litter,
      everyMs: 1000,
      batch: 100,
      urgent: true,
      async visit(place) {
        if (await jobs.remove(parsePlace(place))) await strike(store, keys.litter, place);
      },
    },
  ];
}

export async function keepSweeping(
  station: Station,
  { key, everyMs, batch, urgent, visit }: Sweep,
  stop: AbortSignal,
): Promise<void> {
  const { store } = station;
  const visitOne = (member: string): Promise<unknown> =>
    visit(member).catch((error: unknown) => {
      if (error instanceof InvoqError && error.code === "not_found") return strike(store, key, member);
      throw error;
    });
  while (!stop.aborted) {
    let full = false;
    try {
      const due = await takeDue(store, key, batch, FIRST_CHECK_MS);
      await Promise.all(due.map(visitOne));
      full = due.length === batch;
    } catch (error) {
      station.warn(error);
    }
    if (!(full && urgent)) await sleep(everyMs, undefined, { signal: stop }).catch(() => undefined);
  }
}
