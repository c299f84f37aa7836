import { writtenValue } from "../engine/wait.js";
import { Stored } from "../store/codec.js";
import type { RunStore } from "../store/run-store.js";
import { digest } from "../util/digest.js";
import type { JsonObject } from "../util/json.js";

const keyLists = new Stored<string[]>();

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

/** Format 1 filed the waits of all workflows together, so a group was a list of keys and no more. */
export function isObsoleteGroup(stored: string): boolean {
  return stored.startsWith("[");
}

export function obsoleteLists(
  type: string,
  groups: string[],
  event: JsonObject,
): { match: string; isOfOneConsumer: false }[] {
  return groups.filter(isObsoleteGroup).map((stored) => {
    const pairs = keyLists.parse(stored).map((key) => [key, writtenValue(event, key)]);
    return { match: digest([type, pairs]).slice(0, 32), isOfOneConsumer: false };
  });
}
