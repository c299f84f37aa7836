// OpenTelemetry, through its API alone. Nothing here does any work until the application has registered an SDK.
import { context, propagation, ROOT_CONTEXT, trace, type Span, type SpanOptions } from "@opentelemetry/api";

/** The W3C headers that make one span the parent of another, in any process. */
export type TraceParent = { traceparent: string; tracestate?: string };

export function isTracing(): boolean {
  return propagation.fields().includes("traceparent");
}

/** @param parent Without one, the span that is active in this process. */
export function startSpan(name: string, options: SpanOptions, parent?: TraceParent | null): Span {
  const above = parent === undefined ? context.active() : propagation.extract(ROOT_CONTEXT, parent ?? {});
  return trace.getTracer("invoq").startSpan(name, options, above);
}

/** Baggage is left out: it may hold anything, and this goes to Redis and to agents. */
export function asParent(span: Span): TraceParent | null {
  const headers: Partial<TraceParent> = {};
  propagation.inject(trace.setSpan(ROOT_CONTEXT, span), headers);
  const { traceparent, tracestate } = headers;
  return traceparent ? { traceparent, ...(tracestate && { tracestate }) } : null;
}

export function withActive<Result>(span: Span, work: () => Result): Result {
  return context.with(trace.setSpan(ROOT_CONTEXT, span), work);
}

/** For a process that is about to exit, and so gives the SDK no chance to export its last batch. */
export async function flushSpans(): Promise<void> {
  await callMethod(callMethod(trace.getTracerProvider(), "getDelegate"), "forceFlush");
}

/** By name, since the API has no type for an SDK's provider. */
function callMethod(target: unknown, name: string): unknown {
  const method: unknown = target instanceof Object ? Reflect.get(target, name) : undefined;
  return typeof method === "function" ? Reflect.apply(method, target, []) : undefined;
}
