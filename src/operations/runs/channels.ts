// What a worker hears and says of runs, beside their records.
import type { TextChunk } from "../../run/documents/trace.js";
import type { RunStore } from "../../store/run-store.js";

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
  await store.commit({ writes: [["PUBLISH", store.keys.text(runId), JSON.stringify(chunk)]] });
}
