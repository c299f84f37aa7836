// Agents that call agents and workflows: what counts over the whole run, and what a model is never told.
import { defineAgent } from "invoq/ai";
import { describe, expect, test } from "vitest";
import { code, fail, setUp, STAGES } from "../code/support.js";
import { gated } from "../support/steps.js";
import { until } from "../support/until.js";
import { call, calls, scriptedModel, setUpAgent } from "./support.js";

const KIT = "the test kit";
const ask = (n) => call("helper", { prompt: String(n) });
const firstFew = (few) => ({ tool: "pay", approveUnless: (_, { earlierCalls }) => earlierCalls < few });
const refusal = ({ response }) => response.writeHead(400).end("{}");

/** The agent `helper` calls its tool once, with its prompt as `n`. */
async function helperWith(entry, beforeCall = () => {}) {
  const { model } = await scriptedModel(async ({ messages }) => {
    if (messages.length > 1) return "Helped.";
    await beforeCall();
    return calls(call(entry.name ?? entry.tool, { n: Number(messages[0].content) }));
  });
  return defineAgent({ id: "helper", model, tools: [entry] });
}

const setUpLead = (stage, replies, helper, members = {}, project = {}) =>
  setUpAgent(stage, replies, { tools: [helper], ...members }, { code: [helper], ...project });

describe("waivers", () => {
  test("count the calls of every agent of the run, whatever each names the tool", async () => {
    const helper = await helperWith({ ...firstFew(2), name: "refund" });
    const replies = [calls(call("pay", { n: 1 })), calls(ask(2)), calls(ask(3))];
    const { start, log } = await setUpLead(KIT, replies, helper, { tools: [helper, firstFew(2)] });
    expect((await (await start()).settled()).approvals).toMatchObject([{ path: ["w", "helper"], inputs: { n: 3 } }]);
    expect(log).toEqual(["pay 1", "pay 2"]);
  });

  test.each(STAGES)("count sub-agents that reply at the same moment, on %s", async (stage) => {
    let arrived = 0;
    const helper = await helperWith(firstFew(2), () => (arrived++, until(() => arrived === 4)));
    const { start, log } = await setUpLead(stage, [calls(...[1, 2, 3, 4].map(ask)), "Done."], helper);
    const { approvals } = await (await start()).settled();
    expect([log.length, approvals.length]).toEqual([2, 2]);
  });

  test("count the agents that a function calls", async () => {
    const helper = await helperWith(firstFew(1));
    const twice = code("w", async (_, flow) => {
      for (const prompt of ["1", "2"]) await flow.invoke(helper, { prompt });
    });
    const { invoq, log } = await setUp(KIT, [twice, helper]);
    expect([(await (await invoq.invoke("w")).settled()).status, log]).toEqual(["waiting", ["pay 1"]]);
  });
});

test("a retry keeps the calls and the usage of a sub-agent that it does not run again", async () => {
  const replies = [calls(ask(1)), refusal, calls(ask(2)), "Done."];
  const { invoq, ended, log } = await setUpLead(KIT, replies, await helperWith(firstFew(1)));
  const again = await invoq.runs.retry((await ended()).run_id, { as: "dana" });
  const { approvals } = await again.settled();
  expect([approvals.length, log]).toEqual([1, ["pay 1"]]);
  await invoq.approvals.approve(approvals[0].approval_id, { as: "erin" });
  expect((await again.result()).result.usage).toMatchObject({ turns: 7, totalTokens: 105 });
});

test.each([
  ["an effect", "mail", "mail", ["mail 1"]],
  ["a workflow", "notify", "look", ["mail 1", "look"]],
])("once %s may have acted for one agent, another's call of it needs a person", async (_, tool, failing, done) => {
  const notify = code("notify", (input, flow) => flow.step("mail", input).then(() => flow.step("look")));
  const helper = await helperWith({ tool, requiresApproval: false });
  const project = { code: [helper, notify], does: { [failing]: fail("down") } };
  const { start, log } = await setUpLead(KIT, [calls(ask(1)), calls(ask(2)), "Done."], helper, {}, project);
  const { approvals } = await (await start()).settled();
  expect(approvals).toMatchObject([{ step: tool, purpose: expect.stringContaining("might act twice") }]);
  expect(log).toEqual(done);
});

describe("usage", () => {
  test("has the agents below, also one that failed or that a workflow called, and none beside", async () => {
    const helper = await helperWith({ tool: "look" });
    const { model } = await scriptedModel({ finish: "content_filter", usage: [1000, 0] });
    const failing = defineAgent({ id: "failing", model });
    const between = code("between", (_, flow) => flow.invoke(helper, { prompt: "2" }));
    const replies = [calls(ask(1), call("failing", { prompt: "Hm." }), call("between")), "Done."];
    const tools = [helper, failing, between];
    const { ended, told } = await setUpAgent(KIT, replies, { tools }, { code: tools });
    const usage = { turns: 7, inputTokens: 1060, outputTokens: 30, totalTokens: 1090, estimated: false };
    expect((await ended()).result.usage).toEqual(usage);
    expect([0, 2].map((at) => JSON.parse(told()[at]).usage.totalTokens)).toEqual([30, 30]);
  });

  test.each([{ tokens: 50 }, { turns: 4 }])("of sub-agents counts against the limit %o", async (limits) => {
    const helper = await helperWith({ tool: "look" });
    const { ended, log } = await setUpLead(KIT, [calls(ask(1)), calls(ask(2)), "Done."], helper, { limits });
    expect([(await ended()).error?.reason, log]).toEqual(["limit", ["look 1"]]);
  });
});

test("only the top agent's text is streamed", async () => {
  let open;
  const watching = new Promise((resolve) => (open = resolve));
  const replies = [() => watching.then(() => ({ text: "One moment. ", calls: [ask(1)] })), "Done."];
  const { invoq, start } = await setUpLead("real workers", replies, await helperWith({ tool: "look" }));
  let streamed = "";
  await invoq.runs.watch((await start()).run_id, open, { onText: ({ text }) => (streamed += text) });
  expect(streamed).toBe("One moment. Done.");
});

test.each([
  ["the tool itself", "pay"],
  ["a step of a workflow", "order"],
  ["a call whose error a function returns", "catching"],
  ["an item of a list", "listing"],
])("when an approver rejects %s, the model is told why, and not who", async (_, tool) => {
  const catching = code("catching", (_, flow) => flow.invoke("order").catch(({ message }) => ({ message })));
  const listing = code("listing", (_, flow) => flow.forEach("order", [{}], { onError: "continue" }));
  const { invoq, start, requests, told } = await setUpAgent(
    KIT,
    [calls(call(tool, tool === "pay" ? { n: 1 } : {})), "Sorry."],
    { tools: [tool] },
    { yaml: { order: [gated("pay", { input: { n: 1 } })] }, code: [catching, listing] },
  );
  const run = await start();
  await run.settled();
  const [{ approval_id }] = await invoq.approvals.list();
  await invoq.approvals.reject(approval_id, { as: "dana", reason: "Too late" });
  await run.result();
  expect(told()).toEqual([expect.stringContaining("Too late")]);
  expect(JSON.stringify(requests[1].messages)).not.toContain("dana");
});
