import { defineAgent } from "invoq/ai";
import { expect, onTestFinished, test } from "vitest";
import { startServer } from "../../src/server/server.js";
import { WrittenText } from "../../src/cli/written-text.js";
import { silent } from "../server/support.js";
import { UNDOABLE } from "../support/steps.js";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { call, calls, scriptedModel, setUpAgent } from "./support.js";

const never = () => new Promise(() => {});

test("workers killed in a turn and in a tool repeat no effect, and pay for no recorded turn again", async () => {
  const replies = [calls(call("pay", { n: 1 })), never, calls(call("ship")), "Done."];
  const { url, requests, arrival, told } = await scriptedModel(...replies);
  const world = await createWorld({ capabilities: { pay: UNDOABLE, ship: UNDOABLE } });
  const from = (name) => JSON.stringify(new URL(`../../${name}`, import.meta.url));
  world.write(
    "agent.mjs",
    `import { createOpenAICompatible } from ${from("node_modules/@ai-sdk/openai-compatible/dist/index.mjs")};
    import { defineAgent } from ${from("dist/ai/index.js")};
    import others from "./workers/handlers.mjs";
    const model = createOpenAICompatible({ name: "m", baseURL: "${url}" })("m");
    const tools = ["pay", "ship"].map((tool) => ({ tool, requiresApproval: false }));
    export default [...others, defineAgent({ id: "w", model, tools })];`,
  );
  const startWorker = () => world.workerProcess("--handlers", "agent.mjs");
  world.outside.hold("ship");
  const first = await startWorker();
  const run = await world.client.invoke("w", { prompt: "Help." });
  await arrival(2);
  await first.kill();
  const second = await startWorker();
  await world.outside.arrival("ship");
  await second.kill();
  await startWorker();

  expect((await run.result()).result).toMatchObject({ text: "Done.", usage: { turns: 3, totalTokens: 45 } });
  expect(world.outside.log).toEqual(["pay", "ship", "undo ship"]);
  expect(requests.map(({ messages }) => messages.length)).toEqual([1, 3, 3, 5]);
  expect(told()[1]).toContain("outcome_unknown");
});

test("a parked run goes on under an agent whose tools and instructions have changed", async () => {
  const { world, worker, capabilities, model, start, log, requests } = await setUpAgent("real workers", [
    calls(call("pay", { n: 1 })),
    "Done.",
  ]);
  const run = await start();
  await run.settled();
  await worker.close();
  await world.worker({
    handlers: [...capabilities, defineAgent({ id: "w", model, instructions: "New.", tools: ["look"] })],
  });
  await world.approve();
  expect([(await run.result()).status, log, requests[1].messages[0].content]).toEqual(["completed", ["pay 1"], "New."]);
});

test("cancelling a run hangs up on the model", async () => {
  const { invoq, start, arrival } = await setUpAgent("real workers", [never]);
  const run = await start();
  const { response } = await arrival(1);
  await invoq.runs.cancel(run.run_id);
  await until(() => response.destroyed, "the request to be closed");
  expect((await run.result()).status).toBe("cancelled");
});

test("text reaches runs watch and the event stream while it is being written, and Redis holds none of it meanwhile", async () => {
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const { world, start, arrival } = await setUpAgent("real workers", [() => finished]);
  const server = await startServer({ ...world.connection, port: 0, logger: silent });
  onTestFinished(() => server.close());
  const { token } = await world.client.tokens.create("ops", { rights: ["operate"] });
  const { run_id } = await start();
  const { say } = await arrival(1);
  const watcher = world.spawn("runs", "watch", run_id);
  const { body } = await fetch(`${server.url}/v1/runs/${run_id}/events`, {
    headers: { Authorization: `Bearer ${token}` },
  });
  let events = "";
  const read = body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (events += text) }));
  await until(() => watcher.stderr.includes("step_started") && events.includes("step_started"), "both to be watching");

  say({ content: "Once upon" });
  await until(
    () => watcher.stderr.endsWith("│ Once upon") && /event: text\n.*"offset":0,"text":"Once upon"/.test(events),
    "the first words",
  );
  const stored = [await world.redis.hgetall(`${world.prefix}:run:${run_id}`), await world.client.runs.trace(run_id)];
  expect(JSON.stringify(stored)).not.toContain("Once upon");
  finish(" a\u001b[2J\ntime.");
  expect([await watcher.exited, await read]).toEqual([0, undefined]);
  expect(watcher.stderr).toContain("│ Once upon a\\u001b[2J\n│ time.\n");
  expect(events).toMatch(/"offset":9,[^]*step_completed[^]*event: end/);
});

test("a terminal is shown the last lines, wrapped, and where a part was missed", () => {
  const written = new WrittenText();
  written.add({ execution: "a", offset: 0, text: "gone" });
  written.add({ execution: "b", offset: 7, text: "abcdefg\n\nh" });
  written.add({ execution: "b", offset: 17, text: "i" });
  expect(written.lines(7, 4)).toEqual(["│ …abcd", "│ efg", "│ ", "│ hi"]);
});

test("what Redis holds grows linearly with the conversation, and the metrics count its tokens", async () => {
  const text = "word ".repeat(400);
  const reply = ({ messages }) =>
    messages.length > 2 * Number(messages[0].content) ? "Done." : { text, calls: [call("look")] };
  const { world, worker, capabilities, agent } = await setUpAgent(
    "real workers",
    [reply],
    { limits: { turns: 50 } },
    { does: { look: () => ({ text }) } },
  );
  await worker.close();
  const { healthUrl } = await world.worker({ handlers: [...capabilities, agent], healthPort: 0 });
  const bytesAfter = async (turns) => {
    const { run_id } = await world.run("w", { prompt: String(turns) });
    const held = [
      await world.redis.hgetall(`${world.prefix}:run:${run_id}`),
      await world.redis.lrange(`${world.prefix}:trace:${run_id}`, 0, -1),
    ];
    return JSON.stringify(held).length;
  };
  const [short, long] = [await bytesAfter(10), await bytesAfter(40)];
  expect(short).toBeGreaterThan(10 * 2 * text.length);
  expect(long / short).toBeLessThan(4.1);
  const metrics = await (await fetch(`${healthUrl}/metrics`)).text();
  expect(metrics).toMatch(/^invoq_model_tokens_total\{agent="w",direction="input".*\} 520$/m);
});
