// Counts the runs that have gone wrong, by cause. The cost grows with the number of causes, not with that of runs.
import { hasCompleteIndexes } from "../../migrations/indexes.js";
import type { RunStore } from "../../store/run-store.js";
import { causeOf, causes, FAILURE_STATUSES, type Cause } from "./indexes.js";
import { idsOn } from "./lists.js";
import { searchRuns } from "./search.js";

export type Failures = Cause & { count: number };

/** Of those that ended then or later, and have not been retried. The most frequent cause comes first. */
export async function countFailures(store: RunStore, since: number): Promise<Failures[]> {
  const counts = await ((await hasCompleteIndexes(store)) ? fromIndexes : fromRuns)(store, since);
  return counts
    .flatMap(([cause, count]) => (count > 0 ? { ...causes.parse(cause), count } : []))
    .sort((a, b) => b.count - a.count);
}

async function fromIndexes(store: RunStore, since: number): Promise<[string, number][]> {
  const { keys } = store;
  const recent = await idsOn(store, { key: keys.causes, min: since }, { limit: 2 ** 31 });
  return Promise.all(recent.map(async (cause) => [cause, await store.count(keys.endedFor(cause), since)]));
}

async function fromRuns(store: RunStore, since: number): Promise<[string, number][]> {
  const counts = new Map<string, number>();
  for (const status of FAILURE_STATUSES) {
    for await (const run of searchRuns(store, { status, minEnd: since, items: false })) {
      const cause = causeOf(run);
      if (cause !== null) counts.set(cause, (counts.get(cause) ?? 0) + 1);
    }
  }
  return [...counts];
}
