// OpenTelemetry, through its API alone. Nothing here does any work until the application has registered an SDK.
import { context, propagation, ROOT_CONTEXT, SpanStatusCode, trace } from "@opentelemetry/api";
import type { Context, Span, SpanOptions } from "@opentelemetry/api";
import type { TraceParent } from "./host/spans.js";

export function isTracing(): boolean {
  return propagation.fields().includes("traceparent");
}

/** @param parent Without one, the span that is active in this process. */
export function startSpan(name: string, options: SpanOptions, parent?: TraceParent | null): Span {
  return trace.getTracer("invoq").startSpan(name, options, contextOf(parent));
}

function contextOf(parent: TraceParent | null | undefined): Context {
  return parent === undefined ? context.active() : propagation.extract(ROOT_CONTEXT, parent ?? {});
}

/** Baggage is left out: it may hold anything, and this goes to Redis and to agents. */
export function asParent(span: Span): TraceParent | null {
  const headers: Partial<TraceParent> = {};
  propagation.inject(trace.setSpan(ROOT_CONTEXT, span), headers);
  const { traceparent, tracestate } = headers;
  return traceparent ? { traceparent, ...(tracestate && { tracestate }) } : null;
}

/** Makes the span the active one while `work` lasts, and then ends it. */
export async function inSpan<Result>(span: Span, work: () => Promise<Result>): Promise<Result> {
  try {
    return await context.with(trace.setSpan(ROOT_CONTEXT, span), work);
  } catch (error) {
    span.setStatus({ code: SpanStatusCode.ERROR });
    throw error;
  } finally {
    span.end();
  }
}
