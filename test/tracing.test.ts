import { createRequire } from "node:module";
import { context, propagation, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { counterpart, NODE } from "./agents/support.js";
import { call, calls, setUpAgent } from "./ai/support.js";
import { delegate, gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const shipping = { workflows: { outer: [invoke("inner")], inner: [delegate("courier")] }, agents: { courier: {} } };

test("without an SDK, nothing about spans is stored or sent", async () => {
  const world = await createWorld(shipping);
  await world.worker();
  const { run_id } = await world.run("outer");

  expect(world.outside.all("courier")[0].headers).not.toHaveProperty("traceparent");
  expect(JSON.stringify(await world.redis.hgetall(`${world.prefix}:run:${run_id}`))).not.toMatch(/traceparent/i);
});

test("a command exports its last batch of spans before it exits", async () => {
  const world = await createWorld();
  const sdk = createRequire(import.meta.url).resolve("@opentelemetry/sdk-trace-node");
  const setUp = `const { BatchSpanProcessor, ConsoleSpanExporter, NodeTracerProvider } = require(${JSON.stringify(sdk)});
    new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new ConsoleSpanExporter())] }).register();`;
  world.env.NODE_OPTIONS = `--require ${JSON.stringify(world.write("telemetry.cjs", setUp))}`;
  expect((await world.cli("run", "w")).stdout).toContain("name: 'invoke w'");
});

describe("with an SDK", () => {
  const exporter = new InMemorySpanExporter();
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  beforeAll(() => provider.register());
  beforeEach(() => exporter.reset());
  afterAll(() => [context, propagation, trace].forEach((api) => api.disable()));

  const spans = () => exporter.getFinishedSpans();
  const named = (name) => spans().find((span) => span.name === name);
  const headerOf = (span) => `00-${span.spanContext().traceId}-${span.spanContext().spanId}-01`;
  const pathOf = (span) => {
    const parent = spans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
    return parent ? `${pathOf(parent)} > ${span.name}` : span.name;
  };
  const inRequest = (work) =>
    trace.getTracer("app").startActiveSpan("request", (span) => work().finally(() => span.end()));

  test("a model's turns and its tool calls have the GenAI attributes, and nothing of the conversation", async () => {
    const { invoq } = await setUpAgent("real workers", [calls(call("look")), "Secret."]);
    await (await invoq.invoke("w", { prompt: "Secret.", thread: "Secret." })).result();
    await until(() => spans().filter(({ name }) => name === "step model").length === 2);
    expect(["run w", "step model", "step look"].map((name) => named(name).attributes)).toMatchObject([
      { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "w" },
      { "gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.output_tokens": 5 },
      { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look" },
    ]);
    expect(JSON.stringify(spans().map(({ attributes }) => attributes))).not.toContain("Secret");
  });

  test("spans run from the producer through a nested run to the agent's traceparent", async () => {
    const world = await createWorld(shipping);
    await world.worker();
    const { run_id } = await inRequest(() => world.run("outer"));

    const call = named("step courier");
    expect(pathOf(call)).toBe("request > invoke outer > run outer > run inner > step courier");
    expect(call.attributes).toEqual({ "invoq.run_id": run_id, "invoq.step": "courier", "invoq.attempt": 1 });
    expect(world.outside.all("courier")[0].headers.traceparent).toBe(headerOf(call));
  });

  test("a run has one span through a change of workers, with its items, its undos and its handlers' own", async () => {
    const own = () => void trace.getTracer("app").startSpan("query").end();
    const each = invoke("item", { "x-for-each": { items: [1], as: "n" } });
    const world = await createWorld({
      workflows: {
        w: { "x-on-fail": "rollback", steps: [step("look"), step("pay"), each, gated("check")] },
        item: { inputs: ["n"], steps: [step("count")] },
      },
      capabilities: { pay: UNDOABLE },
      handlers: [{ id: "look", run: own }],
    });
    world.outside.fail("check", "card 4111 is void");
    const first = await world.worker();
    const run = await world.run("w");
    await first.close();
    await world.worker();
    await world.approve();
    await world.result(run);

    const below = [
      "run item",
      "run item > step count",
      "step check",
      "step look",
      "step look > query",
      "step pay",
      "undo pay",
    ];
    expect(spans().map(pathOf).sort()).toEqual([
      "invoke w",
      "invoke w > run w",
      ...below.map((path) => `invoke w > run w > ${path}`),
    ]);
    expect(named("step check").status).toEqual({ code: SpanStatusCode.ERROR, message: "handler_error" });
  });

  test("a step that times out has a failed span, though its handler never returns", async () => {
    const handlers = [{ id: "hang", run: () => new Promise(() => {}) }];
    const world = await createWorld({ workflows: { w: [step("hang", { timeout: "1s" })] }, handlers });
    await world.worker();
    await world.run("w");
    expect((await until(() => named("step hang"))).status).toEqual({
      code: SpanStatusCode.ERROR,
      message: expect.stringMatching(/timeout|cancelled/),
    });
  });

  test("a worker without an SDK passes the producer's span on, to programs and MCP tools too", async () => {
    const world = await createWorld();
    const print = "console.log(JSON.stringify({ seen: process.env.TRACEPARENT }))";
    const none = { rollback_endpoint: null };
    world.define({
      workflows: { w: [delegate("program"), delegate("tool")] },
      agents: {
        program: { ...none, protocol: "cli", entry_point: [NODE, "-e", print] },
        tool: {
          ...none,
          protocol: "mcp",
          entry_point: "act",
          server: [NODE, counterpart("mcp-stdio.js"), world.outside.url],
        },
      },
    });
    await world.workerProcess();
    const { result } = await world.run("w");

    const header = headerOf(await until(() => named("invoke w")));
    expect([result.program.result.seen, world.outside.all("act")[0].meta.traceparent]).toEqual([header, header]);
  });
});
