import { z } from "zod";
import { hasEnded, hasSettled } from "../host/run.js";
import { optionsOf, parse } from "../options.js";
import { readTrace } from "../store/lists.js";
import type { Store } from "../store/store.js";
import { traceDocuments, type TraceDocument } from "./trace.js";
import { until, waiting, type WaitOptions } from "./until.js";
import { runDocument, type RunDocument } from "../host/documents.js";
import type { TraceEntry } from "../engine/state.js";

export interface WatchOptions extends WaitOptions {
  /** Whether being parked for a person ends the watch too. Default: `ended`. */
  until?: "ended" | "settled" | undefined;
}

const watching = optionsOf({ ...waiting, until: z.enum(["ended", "settled"]).optional() });

/** @param onProgress Gets the trace so far, and how much of it is not new. */
export async function watch(
  store: Store,
  runId: string,
  onProgress: (trace: TraceDocument[], from: number) => void,
  options: WatchOptions,
): Promise<RunDocument> {
  const { signal, until: end } = parse(watching, options);
  const entries: TraceEntry[] = [];
  const catchUp = async (): Promise<void> => {
    const from = entries.length;
    for (const entry of await readTrace(store, runId, from)) entries.push(entry);
    if (entries.length > from) onProgress(traceDocuments(entries), from);
  };
  // One read at a time, and one more for whatever was announced meanwhile.
  let reading = Promise.resolve();
  let queued = false;
  const read = (): void => {
    if (queued) return;
    queued = true;
    reading = reading.then(() => ((queued = false), catchUp())).catch(store.warn);
  };

  const stopListening = await store.channels.listen(store.keys.progress(runId), read);
  try {
    read();
    const isOver = end === "settled" ? hasSettled : hasEnded;
    const run = await until(store, runId, isOver, runDocument, signal);
    read();
    await reading;
    return run;
  } finally {
    stopListening();
  }
}
