import type { RunStore } from "../store/run-store.js";

/** The job that an event's id is taken by. Format 1 added the event's entry, and deleted that when a wait took the event. */
export async function upgradeEventId(
  store: RunStore,
  type: string,
  stored: string,
): Promise<{ job: string; isConsumed: boolean }> {
  const [job = "", entry] = stored.split(" ");
  const [[found] = []] = entry === undefined ? [] : await store.entries(store.keys.events(type), entry, 1);
  return { job, isConsumed: found !== entry };
}
