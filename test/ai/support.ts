// A model that a test plays, on loopback, behind the real OpenAI-compatible provider.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { defineAgent } from "invoq/ai";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { setUp } from "../code/support.js";
import { until } from "../support/until.js";

/** `input` is sent as it is, if it is text. */
export const call = (name, input = {}, id?) => ({ name, input, id });
export const calls = (...list) => ({ calls: list });

/**
 * A reply is text, `{ text, calls, usage, finish }`, or a function of the request that gives one or answers by itself.
 * The last is repeated.
 */
export async function scriptedModel(...replies) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    const say = (delta, finish_reason = null) => send({ choices: [{ delta, finish_reason }] });
    const request = { ...(await json(incoming)), response, say };
    const number = requests.push(request);
    const next = replies[Math.min(number, replies.length) - 1];
    const reply = await (typeof next === "function" ? next(request) : next);
    if (response.writableEnded || response.destroyed) return;

    const { text = "", calls = [], usage = [10, 5], finish } = typeof reply === "string" ? { text: reply } : reply;
    for (const content of text.match(/[^]{1,1000}/gu) ?? []) say({ content });
    for (const [index, { name, input, id = `call_${number}_${index}` }] of calls.entries()) {
      const written = typeof input === "string" ? input : JSON.stringify(input);
      say({ tool_calls: [{ index, id, function: { name, arguments: written.slice(0, 1) } }] });
      say({ tool_calls: [{ index, function: { arguments: written.slice(1) } }] });
    }
    say({}, finish ?? (calls.length > 0 ? "tool_calls" : "stop"));
    if (usage) send({ choices: [], usage: { prompt_tokens: usage[0], completion_tokens: usage[1] } });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => (server.closeAllConnections(), void server.close()));
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    url,
    model: createOpenAICompatible({ name: "scripted", baseURL: url, includeUsage: true })("m"),
    requests,
    arrival: (nth) => until(() => requests[nth - 1], `request ${nth} to the model`),
    /** What the tools have answered, as the model was last sent it. */
    told: () =>
      requests
        .at(-1)
        .messages.filter(({ role }) => role === "tool")
        .map(({ content }) => content),
  };
}

/** The agent `w`, with the capabilities of the code workflows' tests. Its pauses are short. */
export async function setUpAgent(stage, replies, members = {}, project = {}) {
  const scripted = await scriptedModel(...replies);
  const { model } = scripted;
  const agent = defineAgent({ id: "w", model, tools: ["look", "pay"], retry: { max: 2, initial: "1ms" }, ...members });
  const input = z.object({ n: z.int().min(0).max(100) });
  const flags = { pay: { input, description: "Pay.", ...project.flags?.pay } };
  const stageSet = await setUp(stage, [agent, ...(project.code ?? [])], { ...project, flags });
  const start = (options?) => stageSet.invoq.invoke("w", { prompt: "Help." }, options);
  return { ...stageSet, ...scripted, agent, start, ended: async () => (await start()).result() };
}
