// The items of an `x-for-each`. After a retry, the item at a position is that of the newest list which has one there.
import { InvoqError, unlessGone } from "../../errors.js";
import type { RunContext } from "../../run/context.js";
import { BATCH, itemIdOf, ownItemIdsOf } from "../../run/for-each/for-each.js";
import type { List } from "../../run/rollback/effects.js";
import type { Run } from "../../run/run.js";
import { chunks, upTo } from "../../util/arrays.js";
import type { RunStore } from "../run-store.js";
import { view, viewHead } from "./view.js";

/** @param lists Newest first. */
export async function itemAt(store: RunStore, lists: List[], index: number): Promise<Run | null> {
  for (const { run, task, count } of lists) {
    const item = index < count ? await viewHead(store, itemIdOf(run, task, index)) : null;
    if (item) return item;
  }
  return null;
}

/** The same, for one who is about to act on it. Throws if the item that last had the position is gone. */
export async function knownItemAt(store: RunStore, lists: List[], index: number): Promise<Run | null> {
  const item = await itemAt(store, lists, index);
  const list = lists.find(({ count }) => index < count);
  const isKept = item?.retriedBy ? (await viewHead(store, item.retriedBy)) !== null : item !== null;
  if (!list || isKept) return item;
  const fix = "start the workflow anew for the items that still need it";
  throw new InvoqError(
    "conflict",
    `item ${index} of run ${list.run} is no longer kept, so a retry might act twice; ${fix}`,
  );
}

/** The head of each, in order, a few at a time. */
export async function* latestItems(store: RunStore, lists: List[]): AsyncGenerator<Run[]> {
  for (const indexes of chunks(upTo(Math.max(...lists.map(({ count }) => count))), BATCH))
    yield (await Promise.all(indexes.map((index) => knownItemAt(store, lists, index)))).filter((item) => item !== null);
}

/** The whole records of the items that the run has made, at any depth, a few at a time. */
export async function* itemsBelow(store: RunStore, ctx: RunContext): AsyncGenerator<RunContext[]> {
  for (const ids of chunks(ownItemIdsOf(ctx), BATCH)) {
    const items = (await Promise.all(ids.map((id) => unlessGone(view(store, id))))).filter(
      (item) => item !== undefined,
    );
    yield items;
    for (const item of items) yield* itemsBelow(store, item);
  }
}

/** The whole records of the first `count`, in order, a few at a time. */
export async function* readItems(
  store: RunStore,
  lists: [List, ...List[]],
  count: number,
): AsyncGenerator<RunContext[]> {
  const [{ run, task }] = lists;
  const read = async (index: number): Promise<RunContext> => {
    const latest = lists.length > 1 ? await itemAt(store, lists, index) : null;
    return view(store, latest?.id ?? itemIdOf(run, task, index));
  };
  for (const indexes of chunks(upTo(count), BATCH)) yield Promise.all(indexes.map(read));
}
