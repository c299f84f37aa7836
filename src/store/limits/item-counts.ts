// How the items of an `x-for-each` stand. Each item counts itself, in the commit that changes its standing.
import { z } from "zod";
import type { RunContext } from "../../run/context.js";
import { NO_ITEMS, noteCounts, itemStatusOf, type ItemStatus, type ItemCounts } from "../../run/for-each/for-each.js";
import { itemSemaphoreOf, parseItemSemaphore } from "../../run/semaphores.js";
import type { Keys } from "../keys.js";
import { NOW, Script, type Command } from "../redis/scripts.js";
import type { Along } from "../redis/store.js";
import type { RunStore } from "../run-store.js";
import { closing } from "./semaphores.js";

export function tallyWrites(keys: Keys, { run, now }: RunContext, was: ItemStatus | null): Command[] {
  const { item } = run;
  const is = itemStatusOf(run);
  if (!item || is === null || is === was) return [];
  const line = itemSemaphoreOf(item);
  const count = (field: string, by: number): Command => ["HINCRBY", keys.tally(line), field, by];
  return [
    count(is, 1),
    ...(was ? [count(was, -1)] : []),
    ...(run.endedAt !== null && item.acted ? [count("acted", 1)] : []),
    // In the same commit that frees its turn, or the next item would start.
    ...(item.stopOnError && (is === "failed" || is === "cancelled") ? [closing(keys, line)] : []),
    ["ZADD", keys.tallies, now, line],
  ];
}

/** For the commit that ends the step. */
export function droppingTally(keys: Keys, line: string): Along {
  return { guards: [], commands: [["DEL", keys.tally(line), keys.holders(line)]] };
}

const counts = z.record(z.string(), z.coerce.number());

export async function readTally({ connection, keys }: RunStore, line: string): Promise<ItemCounts> {
  return { ...NO_ITEMS, ...counts.parse(await connection.use((redis) => redis.hgetall(keys.tally(line)))) };
}

// One that is due again has changed since it was taken.
const settle = new Script(
  z.number(),
  `${NOW}
local due = redis.call('ZSCORE', KEYS[1], ARGV[1])
return due and tonumber(due) > now + 1000 and redis.call('ZREM', KEYS[1], ARGV[1]) or 0`,
);

/** Brings the step's own record up to date. */
export async function syncTally(store: RunStore, line: string): Promise<void> {
  const { run, task } = parseItemSemaphore(line);
  const tally = await readTally(store, line);
  await store.records.change(run, (ctx) => noteCounts(ctx, task, tally));
  await settle.run(store.connection, store.keys.tallies, [line]);
}
