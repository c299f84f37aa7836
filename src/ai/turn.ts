// One turn of the model: the handler of the step that `loop.ts` calls.
import type { ModelMessage } from "ai";
import { z } from "zod";
import { messageOf } from "../errors.js";
import type { ModelContext } from "../executors/executor.js";
import { fromStrictForm } from "../language/schemas/model-schemas.js";
import { inlined } from "../language/types/expand.js";
import { jsonSchemaOf } from "../project/handler-list.js";
import { sumOf } from "../run/tallies.js";
import { describeIssues } from "../util/options.js";
import { parseStored } from "../util/parse-stored.js";
import { parseExactly } from "../util/text.js";
import { toJson, toJsonObject } from "../util/values.js";
import { EMPTY, messagesOf, textOf, usageOf, type Turn, type TurnInput, type TurnOutput } from "./conversation.js";
import type { CheckedAgent } from "./definition.js";
import { ask } from "./model.js";
import { checkCalls, countsOf, decideOn, type Asked, type Offer } from "./tool-calls.js";

/** Only this file has written them. */
const turns = z.custom<Turn[]>();

export async function takeTurn(agent: CheckedAgent, input: TurnInput, ctx: ModelContext): Promise<TurnOutput> {
  const { inDoubt, ...past } = await ctx.model.past();
  const earlier = turns.parse(past.turns);
  const offers = agent.tools.flatMap((entry, index): Offer[] => {
    const tool = ctx.model.tools[index];
    return tool ? [{ entry, tool }] : [];
  });
  const messages = messagesOf(earlier, input, inDoubt);
  const reply = await ask(agent, offers, { messages, isFirst: earlier.length === 0 }, ctx);
  ctx.model.countTokens(agent.id, reply.usage);
  const { cutOff, usage } = reply;
  const isEmpty = textOf(reply).trim() === "" && reply.content.every(({ type }) => type !== "file");
  // Providers refuse to be sent blank text, or reasoning that nothing follows.
  const isKept = !cutOff && (!isEmpty || reply.content.some(({ type }) => type === "tool-call"));
  const parts = isKept ? withUniqueIds(reply.content, messages) : [];

  const checked = await checkCalls(offers, parts.filter(isCall));
  const outputs = earlier.map(({ output }) => output);
  const before = outputs.flatMap(({ calls }) => calls);
  const { subAgents, ...elsewhere } = await ctx.model.tally({
    usage: sumOf([...outputs, reply].map(usageOf)),
    calls: countsOf([...before, ...checked]),
  });
  const calls = await decideOn(checked, before, inDoubt, elsewhere);
  // Providers refuse to be sent arguments that are no object.
  const content = parts.map((part) => (isCall(part) ? { ...part, input: storable(part.input) } : part));
  const turn = { content, calls, inDoubt, cutOff, usage, subAgents };
  if (cutOff || calls.length > 0) return turn;
  if (isEmpty) return { ...turn, answer: { problem: EMPTY } };
  return { ...turn, answer: agent.output && (await answerIn(textOf(reply), agent.output)) };
}

type Part = TurnOutput["content"][number];

function isCall(part: Part): part is Extract<Part, Asked> {
  return part.type === "tool-call" && !part.providerExecuted;
}

/** Some providers give every call the same id, and others refuse a conversation that has one twice. */
function withUniqueIds(content: Part[], before: ModelMessage[]): Part[] {
  const earlier = before.flatMap(({ role, content }) =>
    role === "assistant" && typeof content !== "string" ? content.filter(isCall) : [],
  );
  const ids = new Set(earlier.map(({ toolCallId }) => toolCallId));
  return content.map((part): Part => {
    if (!isCall(part)) return part.type === "text" ? { ...part, text: part.text.toWellFormed() } : part;
    let toolCallId = part.toolCallId;
    for (let count = ids.size; ids.has(toolCallId);) toolCallId = `${part.toolCallId}_${++count}`;
    ids.add(toolCallId);
    return { ...part, toolCallId };
  });
}

function storable(input: unknown): unknown {
  try {
    return toJsonObject(input, "input");
  } catch {
    return {};
  }
}

async function answerIn(text: string, schema: z.ZodType): Promise<TurnOutput["answer"]> {
  try {
    const given = toJson(parseExactly(/^[^{["]*?```\w*\s([^]*)```/.exec(text)?.[1] ?? text), "the answer");
    const value = fromStrictForm(given, [inlined(jsonSchemaOf(schema, "input") ?? {})]);
    const { error } = await parseStored(schema, value);
    return error ? { problem: describeIssues(error) } : { value };
  } catch (error) {
    return { problem: error instanceof SyntaxError ? "it is not JSON" : messageOf(error) };
  }
}
