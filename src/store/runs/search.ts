// Finds runs. It goes through the smallest index that a query names, and checks each run there against the rest.
import { listedStatusOf, type ListedStatus, type Run, type Tags } from "../../run/run.js";
import { chunks } from "../../util/arrays.js";
import type { Index, RunStore } from "../run-store.js";
import { allRequestersOf, parseCallerIdEntry, reasonOf } from "./indexes.js";
import { idsOn, noneToContinueAfter } from "./lists.js";
import { isReindexed } from "./reindex.js";
import { viewHead } from "./view.js";

export interface RunQuery {
  status?: ListedStatus | undefined;
  workflow?: string | undefined;
  tags?: Tags | undefined;
  reason?: string | undefined;
  /** Of `createdAt`, and both included. */
  min?: number | undefined;
  max?: number | undefined;
  parent?: string | undefined;
  idPrefix?: string | undefined;
  requestedBy?: string | undefined;
  /** Items, and no other runs. */
  items: boolean;
}

/** So many of the callers' ids are read and sorted sooner than a few pages of runs are checked. */
const FEW_IDS = 5000;
const LONGEST_BATCH = 1000;

function matches(run: Run, query: RunQuery): boolean {
  const { status, workflow, tags = {}, reason, min = -Infinity, max = Infinity, parent, idPrefix, items } = query;
  return (
    items === (run.item !== undefined) &&
    (status === undefined || status === listedStatusOf(run)) &&
    (workflow === undefined || workflow === run.engine.workflow) &&
    Object.entries(tags).every(([key, value]) => run.tags?.[key] === value) &&
    (reason === undefined || reason === reasonOf(run)) &&
    (parent === undefined || parent === run.item?.run) &&
    (idPrefix === undefined || run.key?.startsWith(idPrefix) === true) &&
    (query.requestedBy === undefined || allRequestersOf(run).includes(query.requestedBy)) &&
    run.createdAt >= min &&
    run.createdAt <= max
  );
}

interface Source {
  index: Index;
  size: number;
  /** All that it holds match. */
  isExact: boolean;
}

async function smallestIndex(store: RunStore, query: RunQuery): Promise<Source> {
  const { keys } = store;
  const { status, workflow, tags = {}, reason, min, max, parent, idPrefix, items } = query;
  const isComplete = await isReindexed(store);
  const asker = isComplete && !items ? query.requestedBy : undefined;
  const named = [
    ...(asker === undefined ? [] : [keys.requestedBy(asker)]),
    ...(status === undefined && workflow === undefined ? [] : [keys.runs({ status, workflow, items })]),
    ...Object.entries(tags).map((tag) => keys.tagged(tag, items)),
    ...(reason === undefined || !isComplete ? [] : [keys.failedFor(reason, items)]),
    ...(parent === undefined ? [] : [keys.itemsOf(parent)]),
  ];
  const wider = keys.runs({ items });
  const candidates = named.length > 0 ? named : [wider];
  const sizes = await Promise.all(candidates.map((key) => store.count(key, min, max)));
  const size = Math.min(...sizes);
  const index = { key: candidates[sizes.indexOf(size)] ?? wider, wider, newestFirst: true, min, max };
  return {
    index,
    size,
    isExact: isComplete && candidates.length === 1 && idPrefix === undefined && asker === query.requestedBy,
  };
}

/** The runs whose caller's id starts so, newest first. Null if the index is the shorter way to them. */
async function byCallerId(
  store: RunStore,
  { idPrefix }: RunQuery,
  { size }: Source,
  last: Run | null,
): Promise<string[] | null> {
  if (idPrefix === undefined || !store.isReindexed) return null;
  const count = await store.countStartingWith(store.keys.callerIds, idPrefix);
  if (count > size || (count > FEW_IDS && count * 2 > size)) return null;
  const entries = (await store.startingWith(store.keys.callerIds, idPrefix, { limit: count })).map(parseCallerIdEntry);
  return entries
    .filter((entry) => !last || newestFirst(last, entry) < 0)
    .sort(newestFirst)
    .map(({ id }) => id);
}

/** The order of an index. */
function newestFirst(a: Pick<Run, "id" | "createdAt">, b: Pick<Run, "id" | "createdAt">): number {
  return b.createdAt - a.createdAt || Number(b.id > a.id) - Number(b.id < a.id);
}

async function headsOf(store: RunStore, ids: string[]): Promise<Run[]> {
  return (await Promise.all(ids.map((id) => viewHead(store, id)))).filter((run) => run !== null);
}

/** Newest first. @param wanted How many the caller means to take, if it knows. */
export async function* searchRuns(
  store: RunStore,
  query: RunQuery,
  wanted = LONGEST_BATCH,
  after?: string,
): AsyncGenerator<Run> {
  const last = after === undefined ? null : await viewHead(store, after);
  if (after !== undefined && !last) throw noneToContinueAfter(after);
  const source = await smallestIndex(store, query);
  const named = await byCallerId(store, query, source, last);
  if (named) {
    for (const ids of chunks(named, Math.max(wanted, 100)))
      yield* (await headsOf(store, ids)).filter((run) => matches(run, query));
    return;
  }
  let position = { after, afterScore: last?.createdAt };
  for (let limit = wanted; ; limit = Math.min(limit * 4, LONGEST_BATCH)) {
    const ids = await idsOn(store, source.index, { limit, ...position });
    const runs = await headsOf(store, ids);
    yield* runs.filter((run) => matches(run, query));
    if (ids.length < limit) return;
    // Retention may delete that run before the next batch is read.
    position = { after: runs.at(-1)?.id ?? ids.at(-1), afterScore: runs.at(-1)?.createdAt };
  }
}

export async function countRuns(store: RunStore, query: RunQuery): Promise<number> {
  const { size, isExact } = await smallestIndex(store, query);
  return isExact ? size : (await allRunIds(store, query)).length;
}

/** Oldest first. */
export async function allRunIds(store: RunStore, query: RunQuery): Promise<string[]> {
  const ids = [];
  for await (const { id } of searchRuns(store, query)) ids.push(id);
  return ids.reverse();
}
