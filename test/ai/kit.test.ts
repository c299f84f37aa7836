import { defineAgent } from "invoq/ai";
import { expect, test } from "vitest";
import { z } from "zod";
import { kitOf } from "../support/kit.js";

const log = [];
const input = z.object({ n: z.int() });
const pay = { id: "pay", mutation: true, input, run: ({ n }) => void log.push(n), compensate: () => undefined };
const inner = defineAgent({ id: "inner", model: "nobody/none", tools: [pay] });
const budget = { max: 10, cost: ({ agent, outputTokens }) => (agent === "inner" ? 2 : 1) * outputTokens };
const outer = defineAgent({ id: "outer", model: "nobody/none", tools: [inner], budget });
const handlers = [inner, outer];
const paying = { calls: [{ tool: "pay", input: { n: 9 } }] };

test("scripted models try a gate, and need no server", async () => {
  const models = { inner: [paying, ({ prompt }) => JSON.stringify(prompt.at(-1).content[0].output.value.edited)] };
  const tools = [{ tool: pay, approval: { editable: ["n"] } }];
  const agent = defineAgent({ id: "inner", model: "nobody/none", tools });
  const { kit } = await kitOf(
    { handlers: [agent] },
    { models, approvals: { pay: { approve: "dana", set: { n: 5 } } } },
  );
  const run = await kit.invoke("inner", { prompt: "Pay.", thread: "t" });
  expect([(await run.result()).result.text, log]).toEqual(['{"n":5}', [5]]);
  const next = await kit.invoke("inner", { prompt: "More.", thread: "t" });
  expect((await next.settled()).suspension.message).toContain("no reply for turn 3; add one to models.inner");
  await expect(kitOf({ handlers }, { models: { iner: [] } })).rejects.toThrow("did you mean 'inner'?");
});

test("a sub-agent's turns count against the budget above it, and stop at its limit", async () => {
  const usage = (outputTokens) => ({ inputTokens: 1, outputTokens });
  const models = {
    outer: [{ calls: [{ tool: "inner", input: { prompt: "Pay." } }], usage: usage(2) }],
    inner: [{ ...paying, usage: usage(4) }, "Paid."],
  };
  const { kit } = await kitOf({ handlers }, { models, approvals: { pay: { approve: "dana" } } });
  const { run_id } = await kit.invoke("outer", { prompt: "Go." });
  await kit.clock.advance("1m");
  expect((await kit.runs.show(run_id)).suspension.message).toContain("the budget of agent 'outer' is used up");
});

test("an estimate counts the schema that the model is told to answer in", async () => {
  const agent = defineAgent({ id: "w", model: "nobody/none", output: z.object({}).describe("x".repeat(4000)) });
  const { result } = await kitOf({ handlers: [agent] }, { models: { w: ["{}"] } });
  expect((await result("w", { prompt: "Go." })).result.usage.inputTokens).toBeGreaterThan(1000);
});
