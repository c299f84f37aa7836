// The items of an `x-for-each`. After a retry, the item at a position is that of the newest list which has one there.
import { InvoqError, unlessGone } from "../../errors.js";
import type { RunContext } from "../../run/context.js";
import { BATCH, itemIdOf, ownItemIdsOf, replacementOf } from "../../run/for-each/for-each.js";
import { hasListLost } from "../../run/for-each/lost-lists.js";
import type { List } from "../../run/rollback/effects.js";
import { listsAbove, type Run } from "../../run/run.js";
import { readCells, readHead } from "../../store/record/read.js";
import type { RunStore } from "../../store/run-store.js";
import { chunks, upTo } from "../../util/arrays.js";
import type { UpdateOptions } from "./update.js";
import { contextOf, view } from "./view.js";

async function latestOf(store: RunStore, id: string): Promise<Run | null> {
  const item = await readHead(store, id);
  const next = item && replacementOf(item);
  return next ? latestOf(store, next) : item;
}

/** Changes the item, or the retry that has taken its place. Undefined if that is gone. */
export async function updateItem<Result>(
  worker: { update<Told>(runId: string, change: (ctx: RunContext) => Told, options?: UpdateOptions): Promise<Told> },
  id: string,
  change: (ctx: RunContext) => Result,
  options?: UpdateOptions,
): Promise<Result | undefined> {
  const told = await unlessGone(worker.update(id, (ctx) => replacementOf(ctx.run) ?? { result: change(ctx) }, options));
  return typeof told === "string" ? updateItem(worker, told, change, options) : told?.result;
}

/** @param lists Newest first. */
export async function itemAt(store: RunStore, lists: List[], index: number): Promise<Run | null> {
  for (const { run, task, count } of lists) {
    const item = index < count ? await latestOf(store, itemIdOf(run, task, index)) : null;
    if (item) return item;
  }
  return null;
}

/** The same, for one who is about to act on it. Throws if the item that last had the position is gone. */
export async function knownItemAt(store: RunStore, lists: List[], index: number): Promise<Run | null> {
  const item = await itemAt(store, lists, index);
  const list = lists.find(({ count }) => index < count);
  const isKept = item?.retriedBy ? (await readHead(store, item.retriedBy)) !== null : item !== null;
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
    const id = itemIdOf(run, task, index);
    const first = lists.length > 1 ? undefined : await view(store, id);
    return first && !first.run.item?.replaced ? first : view(store, (await itemAt(store, lists, index))?.id ?? id);
  };
  for (const indexes of chunks(upTo(count), BATCH)) yield Promise.all(indexes.map(read));
}

export async function isInLostList(store: RunStore, runId: string): Promise<boolean> {
  const item = await readHead(store, runId);
  for (const { run, task } of item ? listsAbove(item) : [])
    if (hasListLost(await contextOf(store, await readCells(store, run, [])), task)) return true;
  return false;
}
