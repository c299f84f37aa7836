// The migration from format 1: it puts each run in today's indexes, and changes no record.
import { heads } from "../../run/run.js";
import { listWorkers } from "../admin/presence.js";
import { FORMAT } from "../keys.js";
import type { RunStore, Write } from "../run-store.js";
import { indexing, unindexingFormat1 } from "./indexes.js";

const BATCH = 200;

/** Until then, only the indexes that format 1 had are sure to be complete, and they hold runs that do not belong. */
export async function isReindexed(store: RunStore): Promise<boolean> {
  if (store.isReindexed) return true;
  const [format, cursor] = await Promise.all([store.get(store.keys.format), store.get(store.keys.reindexed)]);
  store.isReindexed = format === String(FORMAT) && cursor === null;
  return store.isReindexed || format === null;
}

/** Does one batch. Any number of workers can, and be stopped at any time. True if there is more to do at once. */
export async function reindex(store: RunStore): Promise<boolean> {
  const { keys } = store;
  const after = (await isReindexed(store)) ? null : await store.get(keys.reindexed);
  // A worker of format 1 would leave behind it what this has just put right.
  if (after === null || (await listWorkers(store)).alive.some(({ format }) => format === undefined)) return false;
  const ids = await store.startingWith(keys.ids, "", { limit: BATCH, after });
  await Promise.all(ids.map((id) => reindexRun(store, id)));
  const last = ids[BATCH - 1];
  const progress: Write = last === undefined ? ["UNLINK", keys.reindexed] : ["SET", keys.reindexed, last];
  await store.commit({ guards: [{ read: ["GET", keys.reindexed], expected: after }], writes: [progress] });
  return true;
}

async function reindexRun(store: RunStore, id: string): Promise<void> {
  const { keys } = store;
  const snapshot = await store.snapshot(id, []);
  if (!snapshot) return;
  const run = heads.decode(snapshot.head);
  const outcome = await store.commit({
    guards: [{ read: ["HGET", keys.run(id), "rev"], expected: snapshot.rev }],
    writes: [...unindexingFormat1(keys, run), ...indexing(keys, run)],
  });
  if (outcome !== "committed") await reindexRun(store, id);
}
