// OpenTelemetry's GenAI attributes, on the span of a turn's step. No text of the conversation goes there.
import { trace } from "@opentelemetry/api";
import type { CheckedAgent, RequestUsage } from "./definition.js";

export function describeTurn({ model }: CheckedAgent, usage: RequestUsage): void {
  trace.getActiveSpan()?.setAttributes({
    "gen_ai.provider.name": typeof model === "string" ? "gateway" : model.provider.split(".")[0],
    "gen_ai.request.model": usage.model,
    ...(!usage.estimated && {
      "gen_ai.usage.input_tokens": usage.inputTokens,
      "gen_ai.usage.cache_read.input_tokens": usage.cachedInputTokens,
      "gen_ai.usage.output_tokens": usage.outputTokens,
    }),
  });
}
