import { ROOT_FRAME, type TraceEntry } from "../../engine/state.js";
import type { JsonObject } from "../../util/json.js";
import { timestamp } from "../context.js";

export interface TraceDocument {
  seq: number;
  at: string;
  /** For people: which kinds there are, and their `detail`, may change. */
  kind: string;
  /** Workflow names, root first. */
  path: string[];
  /** Tells apart two runs of one workflow. An `invoke_started` entry gives it as `child`. */
  frame_id: number;
  /** The step's `store_as`. */
  step: string | null;
  /** For a step of a code workflow: its number among the function's calls, from 0. */
  call?: number | undefined;
  detail: JsonObject;
}

/** A piece of what a model is writing. It is published and not stored, so a late watcher misses the start. */
export interface TextChunk {
  step: string;
  /** The same for the pieces of one reply. A turn that is tried again has another. */
  execution: string;
  /** How many UTF-16 units of that reply came before. */
  offset: number;
  text: string;
}

export function traceDocuments(entries: TraceEntry[]): TraceDocument[] {
  const paths = new Map<number, string[]>();
  return entries.map(({ at, kind, frame, step, call, detail }, seq) => {
    const { workflow, child } = detail;
    if (typeof workflow === "string" && kind === "run_started") paths.set(ROOT_FRAME, [workflow]);
    const path = paths.get(frame) ?? [];
    if (typeof workflow === "string" && typeof child === "number") paths.set(child, [...path, workflow]);
    return { seq, at: timestamp(at), kind, path, frame_id: frame, step, ...(call !== undefined && { call }), detail };
  });
}
