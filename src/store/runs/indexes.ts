// The indexes in which a run can be found.
import { errorOf } from "../../run/documents/run.js";
import { LISTED_STATUSES, listedStatusOf, requestersOf, type ListedStatus, type Run } from "../../run/run.js";
import type { Keys } from "../keys.js";
import type { Write } from "../run-store.js";

export function reasonOf({ error }: Run): string | null {
  return error && errorOf(error).reason;
}

export function allRequestersOf(run: Run): string[] {
  return [...requestersOf(run), ...(run.requestedBy === null ? [] : [run.requestedBy])];
}

/** A member of `keys.callerIds`. */
function callerIdEntry({ key, createdAt, id }: Run): string[] {
  return key === null ? [] : [`${key}\0${createdAt}\0${id}`];
}

export function parseCallerIdEntry(entry: string): { createdAt: number; id: string } {
  const [createdAt, id = ""] = entry.split("\0").slice(-2);
  return { createdAt: Number(createdAt), id };
}

function byStatus(keys: Keys, { engine }: Run, items: boolean, status?: ListedStatus): string[] {
  return [keys.runs({ status, items }), keys.runs({ status, workflow: engine.workflow, items })];
}

/** Those that hold the run all its life. */
function lifelong(keys: Keys, run: Run): string[] {
  const { item, tags = {} } = run;
  return [
    ...byStatus(keys, run, item !== undefined),
    ...Object.entries(tags).map((tag) => keys.tagged(tag, item !== undefined)),
    ...(item ? [keys.itemsOf(item.run)] : allRequestersOf(run).map((name) => keys.requestedBy(name))),
  ];
}

/** Those that hold it as it is now. */
function current(keys: Keys, run: Run): string[] {
  const [items, reason] = [run.item !== undefined, reasonOf(run)];
  return [
    ...byStatus(keys, run, items, listedStatusOf(run)),
    ...(reason === null ? [] : [keys.failedFor(reason, items)]),
  ];
}

function adding(indexes: string[], { id, createdAt }: Run): Write[] {
  return indexes.map((key) => ["ZADD", key, createdAt, id]);
}

function removing(indexes: string[], { id }: Run): Write[] {
  return indexes.map((key) => ["ZREM", key, id]);
}

export function indexing(keys: Keys, run: Run): Write[] {
  return [
    ...adding([...lifelong(keys, run), ...current(keys, run)], run),
    ["ZADD", keys.ids, 0, run.id],
    ...callerIdEntry(run).map((entry): Write => ["ZADD", keys.callerIds, 0, entry]),
  ];
}

export function moving(keys: Keys, run: Run, from: ListedStatus): Write[] {
  // A producer of format 1 may still be running, and its runs lack some indexes.
  const entering = from === "pending" && !run.tags ? indexing(keys, run) : adding(current(keys, run), run);
  return [...entering, ...removing(byStatus(keys, run, run.item !== undefined, from), run)];
}

export function unindexing(keys: Keys, run: Run): Write[] {
  return [
    ...removing([keys.ids, ...lifelong(keys, run), ...current(keys, run)], run),
    ...callerIdEntry(run).map((entry): Write => ["ZREM", keys.callerIds, entry]),
  ];
}

/** Format 1 listed items among the runs, and retried runs under their status. Its workers move them between those. */
export function unindexingFormat1(keys: Keys, run: Run): Write[] {
  if (!run.item) return removing(byStatus(keys, run, false, run.status), run);
  const everywhere = [undefined, ...LISTED_STATUSES].flatMap((status) =>
    [false, true].flatMap((items) => byStatus(keys, run, items, status)),
  );
  return removing(everywhere, run);
}
