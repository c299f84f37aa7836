// What is heard and said of runs, beside their records.
import type { TextChunk } from "../../run/documents/trace.js";
import { Stored } from "../../store/codec.js";
import type { Listener, RunStore } from "../../store/run-store.js";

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

/** Like the two below, it resolves with the way to stop, once nothing can be missed. */
export function followText(store: RunStore, runId: string, hear: (chunk: TextChunk) => void): Promise<() => void> {
  return store.listen(store.keys.text(runId), (message) => {
    if (message !== null) hear(textChunks.decode(store, message));
  });
}

export function followProgress(store: RunStore, runId: string, hear: () => void): Promise<() => void> {
  return store.listen(store.keys.progress(runId), hear);
}

/** Hears the run's status when it ends or parks, or its rollback is over. */
export function followSettling(store: RunStore, runId: string, hear: Listener): Promise<() => void> {
  return store.listen(store.keys.settled(runId), hear);
}
