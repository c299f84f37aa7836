// Pages of the indexes. A page costs the same however much is stored.
import { z } from "zod";
import { Table } from "../../engine/cells.js";
import type { TraceEntry } from "../../engine/state.js";
import { InvoqError } from "../../errors.js";
import type { RunContext } from "../../run/context.js";
import { parseId } from "../../run/ids.js";
import { runOf } from "../../run/invocation.js";
import type { Run } from "../../run/run.js";
import { Script } from "../redis/scripts.js";
import type { RunStore } from "../run-store.js";
import { readHead } from "./view.js";

export interface Page {
  limit: number;
  /** The last id of the page before. */
  after?: string | undefined;
}

export interface Index {
  key: string;
  /** A wider index with the same scores, where an item that has left this one can still be placed. */
  wider: string;
  newestFirst: boolean;
}

const page = new Script(
  z.array(z.string()).nullable(),
  `
local index, wider, after, limit, reverse = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4] == 'newest'
local from = 0
if after ~= '' then
  local score = redis.call('ZSCORE', index, after) or redis.call('ZSCORE', wider, after)
  if not score then return false end
  from = reverse and redis.call('ZCOUNT', index, '(' .. score, '+inf') or redis.call('ZCOUNT', index, '-inf', '(' .. score)
  for _, tied in ipairs(redis.call('ZRANGEBYSCORE', index, score, score)) do
    if tied == after or (tied > after) == reverse then from = from + 1 end
  end
end
return redis.call(reverse and 'ZREVRANGE' or 'ZRANGE', index, from, from + limit - 1)`,
);

async function idsOn(
  store: RunStore,
  { key, wider, newestFirst }: Index,
  { limit, after = "" }: Page,
): Promise<string[]> {
  await store.checkFormat();
  const ids = await page.run(store.connection, key, [wider, after, limit, newestFirst ? "newest" : "oldest"]);
  if (ids) return ids;
  throw new InvoqError("not_found", `there is no ${after} to continue after; start again from the first page`);
}

async function field(store: RunStore, runId: string, name: string): Promise<string | null> {
  return store.connection.use((redis) => redis.hget(store.keys.run(runId), name));
}

export async function listRuns(store: RunStore, index: Index, paging: Page): Promise<Run[]> {
  const found = await Promise.all((await idsOn(store, index, paging)).map((id) => readHead(store, id)));
  return found.filter((run) => run !== null);
}

/** Approvals, messages or effects, each read from the record of its run. */
export async function listRows<Row>(
  store: RunStore,
  table: Table<Row>,
  index: Index,
  paging: Page,
): Promise<[string, Row][]> {
  const rows = (await idsOn(store, index, paging)).map(async (id): Promise<[string, Row][]> => {
    const { runId = "", number = null } = parseId(id) ?? {};
    const row = await field(store, runId, table.key(number ?? ""));
    return row === null ? [] : [[runId, table.decode(row)]];
  });
  return (await Promise.all(rows)).flat();
}

/** The runs whose ids start with `prefix`; two are enough to know that it is ambiguous. */
export async function runsStartingWith(store: RunStore, prefix: string): Promise<string[]> {
  await store.checkFormat();
  return store.connection.use((redis) => redis.zrangebylex(store.keys.ids, `[${prefix}`, `[${prefix}~`, "LIMIT", 0, 2));
}

/** The run that a caller's id stands for, even if that run is no longer kept. */
export async function runOfCallerId(store: RunStore, id: string): Promise<string | null> {
  await store.checkFormat();
  const reservation = await store.connection.use((redis) => redis.get(store.keys.dedupe(id)));
  return reservation && runOf(reservation);
}

const traceEntries = new Table<TraceEntry>("trace");

export async function readTrace(store: RunStore, runId: string, from = 0): Promise<TraceEntry[]> {
  const entries = await store.connection.use((redis) => redis.lrange(store.keys.trace(runId), from, -1));
  return entries.map((entry) => traceEntries.decode(entry));
}

const ITEMS_AT_ONCE = 100;

/** The whole records of an `x-for-each`'s items, in order, a few at a time. */
export async function* readItems({ records }: RunStore, ids: string[]): AsyncGenerator<RunContext[]> {
  for (let from = 0; from < ids.length; from += ITEMS_AT_ONCE) {
    yield Promise.all(ids.slice(from, from + ITEMS_AT_ONCE).map((id) => records.read(id)));
  }
}
