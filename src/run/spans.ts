import { Table } from "../engine/cells.js";

/** The W3C headers that make one span the parent of another, in any process. */
export type TraceParent = { traceparent: string; tracestate?: string };

/** By frame: the OpenTelemetry span of a run or a nested run. */
export const frameSpans = new Table<TraceParent>("span");
