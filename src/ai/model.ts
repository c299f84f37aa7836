// One request to the model, through the AI SDK. The SDK neither retries nor runs a tool: invoq does both.
import { jsonSchema, Output, streamText, type ModelMessage, type ToolSet } from "ai";
import type { ModelContext } from "../executors/executor.js";
import { parametersOf, strictFormOf } from "../language/schemas/model-schemas.js";
import { inlined } from "../language/types/expand.js";
import { jsonSchemaOf } from "../project/handler-list.js";
import type { TurnOutput } from "./conversation.js";
import { DEFAULT_LIMITS, type CheckedAgent } from "./definition.js";
import { CHARACTERS_PER_TOKEN, estimateInput } from "./estimate.js";
import { failureOf, hasBrokenOff, responsesApiOf, withoutStorage } from "./providers.js";
import type { Offer } from "./tool-calls.js";

export async function ask(
  agent: CheckedAgent,
  offers: Offer[],
  { messages, isFirst }: { messages: ModelMessage[]; isFirst: boolean },
  ctx: ModelContext,
): Promise<Pick<TurnOutput, "content" | "cutOff" | "usage">> {
  const schema = jsonSchemaOf(agent.output, "input");
  // Not every provider passes a response format on to its model.
  const format =
    schema && `When you are done, answer with nothing but JSON that fits this schema: ${JSON.stringify(schema)}`;
  const system = [agent.instructions, format].filter(Boolean).join("\n\n");
  const strict = schema && strictFormOf(inlined(schema));
  const responsesApi = responsesApiOf(agent.model);
  const tools: ToolSet = Object.fromEntries(
    offers.map(({ entry, tool }) => [
      entry.name,
      {
        description: entry.description ?? tool.description,
        inputSchema: jsonSchema(parametersOf(tool.schema)),
        // It would otherwise make every argument required.
        ...(responsesApi && { strict: false }),
      },
    ]),
  );
  // The SDK looks up whatever name the model says, such as "constructor".
  Object.setPrototypeOf(tools, null);
  const stop = new AbortController();
  const request = responsesApi ? withoutStorage(agent, responsesApi, messages) : { messages };
  const result = streamText({
    ...agent.settings,
    model: agent.model,
    ...(system && { system }),
    ...request,
    // The SDK validates `messages`, slowly. All that a later turn adds to what it has seen or said itself is the last.
    messages: isFirst ? request.messages : request.messages.slice(-1),
    prepareStep: () => ({ messages: request.messages }),
    tools,
    ...(strict && { output: Output.object({ schema: jsonSchema(strict) }) }),
    maxRetries: 0,
    abortSignal: AbortSignal.any([ctx.signal, stop.signal]),
    // A URL in a caller's message is the provider's to fetch, not this worker's.
    experimental_download: (files) => Promise.resolve(files.map(() => null)),
    onError: () => undefined,
  });

  const schemas = offers.map(({ tool }) => tool.schema);
  let written = 0;
  const estimate = (): TurnOutput["usage"] => ({
    inputTokens: estimateInput(system, schemas, messages),
    outputTokens: Math.ceil(written / CHARACTERS_PER_TOKEN),
    estimated: true,
  });
  try {
    for await (const part of result.fullStream) {
      if (part.type === "error") throw part.error;
      if (part.type === "text-delta") ctx.model.write(part.text);
      if (part.type === "text-delta" || part.type === "reasoning-delta") written += part.text.length;
      if (part.type === "tool-input-delta") written += part.delta.length;
      if (written > (agent.limits.tokens ?? DEFAULT_LIMITS.tokens) * CHARACTERS_PER_TOKEN)
        return { content: [], cutOff: "length", usage: estimate() };
    }
    const [step] = await result.steps;
    if (!step || hasBrokenOff(step.finishReason, step.rawFinishReason))
      throw new Error(`its reply broke off${step?.rawFinishReason ? ` (${step.rawFinishReason})` : ""}`);
    const { finishReason, usage, response, toolCalls } = step;
    const { inputTokens, outputTokens } = usage;
    const [said = ""] = response.messages.flatMap(({ role, content }) => (role === "assistant" ? [content] : []));
    // The message has `{}` for arguments that could not be parsed, and a tool must not be called with those.
    const given: { input: unknown }[] = [...toolCalls];
    const content = (typeof said === "string" ? [] : said).map((part) =>
      part.type === "tool-call" ? { ...part, input: given.shift()?.input } : part,
    );
    return {
      content,
      cutOff: finishReason === "length" || finishReason === "content-filter" ? finishReason : undefined,
      usage: inputTokens && outputTokens !== undefined ? { inputTokens, outputTokens, estimated: false } : estimate(),
    };
  } catch (error) {
    throw failureOf(error);
  } finally {
    stop.abort();
    await ctx.model.flush();
  }
}
