// What is heard and said of runs, beside their records.
import type { TextChunk } from "../../run/documents/trace.js";
import { Stored } from "../../store/codec.js";
import { snapshotOf } from "../../store/record/read.js";
import type { Snapshot } from "../../store/record/snapshot.js";
import type { Following } from "../../store/replies.js";
import type { RunStore } from "../../store/run-store.js";
import { byName } from "../../util/arrays.js";

const textChunks = new Stored<TextChunk>();

/** Hears of each task whose execution must stop, or null if some may have been missed. */
export async function followWithdrawals(
  store: RunStore,
  hear: (task: { runId: string; id: number } | null) => void,
): Promise<void> {
  await store.listen(store.keys.abort, (message) => {
    const [runId, id] = message?.split(" ") ?? [];
    hear(runId === undefined ? null : { runId, id: Number(id) });
  });
}

export async function publishText(store: RunStore, runId: string, chunk: TextChunk): Promise<void> {
  await store.commit({ writes: [["PUBLISH", store.keys.text(runId), textChunks.encode(store, chunk)]] });
}

/** Like the one below, it resolves with the way to stop, once nothing can be missed. */
export function followText(store: RunStore, runId: string, hear: (chunk: TextChunk) => void): Promise<() => void> {
  return store.listen(store.keys.text(runId), (message) => {
    if (message !== null) hear(textChunks.decode(store, message));
  });
}

export function followProgress(store: RunStore, runId: string, hear: () => void): Promise<() => void> {
  return store.listen(store.keys.progress(runId), hear);
}

/** Hears when the run ends or parks, or its rollback is over. */
export async function followSettling(
  store: RunStore,
  runId: string,
  hear: (record?: Snapshot) => void,
): Promise<Following> {
  const following = store.replies.listen(runId, (fields) => hear(fields && snapshotOf(store, runId, byName(fields))));
  return following ?? { stop: await store.listen(store.keys.settled(runId), () => hear()), isUnsettled: false };
}
