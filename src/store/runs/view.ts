// Reads a run's record, or as much of it as a transition has asked for.
import { z } from "zod";
import { InvoqError } from "../../errors.js";
import { heads, type Run } from "../../run/run.js";
import { NOW, Script, text } from "../redis/scripts.js";
import type { RunStore } from "../run-store.js";

/** A record at one revision. */
export interface Snapshot {
  rev: string;
  head: string;
  cells: Map<string, string | null>;
  whole: boolean;
  /** The catalog version that was current when it was read, for a run that has yet to start. */
  current: string | null;
}

// A reader that holds the latest revision is not sent the head again.
const script = new Script(
  z.tuple([z.number(), text, z.array(text)]),
  `${NOW}
  local fields = {}
  for from = 3, #ARGV, 1000 do
    for _, value in ipairs(redis.call('HMGET', KEYS[1], unpack(ARGV, from, math.min(from + 999, #ARGV)))) do
      fields[#fields + 1] = value
    end
  end
  if fields[1] == ARGV[2] then fields[2] = '' end
  return { now, redis.call('GET', ARGV[1]), fields }`,
);

/** The head and these cells, with those that `known` has if it is still the latest. It sets the store's clock. */
export async function readCells(store: RunStore, runId: string, wanted: string[], known?: Snapshot): Promise<Snapshot> {
  const { connection, keys, clock } = store;
  await store.checkFormat();
  const args = [keys.current, known?.rev ?? "", "rev", "head", ...wanted];
  const [now, current, [rev, head, ...values]] = await script.run(connection, keys.run(runId), args);
  clock.sync(now);
  if (!rev) throw noSuchRun(runId);

  const snapshot = known?.rev === rev ? known : { rev, head: head ?? "", cells: new Map(), whole: false, current };
  wanted.forEach((key, index) => snapshot.cells.set(key, values[index] ?? null));
  return snapshot;
}

export async function readWhole(store: RunStore, runId: string): Promise<Snapshot> {
  await store.checkFormat();
  const { rev, head, ...cells } = await store.connection.use((redis) => redis.hgetall(store.keys.run(runId)));
  if (!rev || !head) throw noSuchRun(runId);
  return { rev, head, cells: new Map(Object.entries(cells)), whole: true, current: null };
}

/** Null when there is no such run. */
export async function readHead({ connection, keys }: RunStore, runId: string): Promise<Run | null> {
  const head = await connection.use((redis) => redis.hget(keys.run(runId), "head"));
  return head === null ? null : heads.decode(head);
}

function noSuchRun(runId: string): InvoqError {
  return new InvoqError("not_found", `there is no run ${runId}; it may have passed its retention ("invoq runs list")`);
}
