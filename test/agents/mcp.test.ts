import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { until } from "../support/until.js";
import { serveMcp } from "./counterparts/mcp-http.js";
import {
  agentOf,
  counterpart,
  failure,
  livingIn,
  NODE,
  pourEndlessly,
  REQUEST,
  setEnv,
  startOutside,
} from "./support.js";

describe("over http", () => {
  async function setUp(members = {}, options = {}) {
    const outside = await startOutside();
    const { url, seen } = await serveMcp(outside.url, options);
    const agent = await agentOf({ protocol: "mcp", server: url, entry_point: "act", ...members });
    return { outside, agent, seen, methods: () => seen.map(({ method }) => method) };
  }

  const onCall = (answer) => ({
    intercept: (message, response) => message?.method === "tools/call" && (answer(response, message), true),
  });

  test("a server of the current era gets no handshake, and the entry's headers every time", async () => {
    const { agent, seen, methods } = await setUp({ headers: { Authorization: "Bearer x" } });
    expect(await agent.call()).toMatchObject({ kind: "success" });
    expect(methods()).toEqual(["server/discover", "tools/list", "tools/call"]);
    expect(seen.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill("Bearer x"));
  });

  test("a server of the older era gets its handshake, and its session is ended", async () => {
    const { agent, methods } = await setUp({}, { legacy: true });
    expect(await agent.call()).toMatchObject({ kind: "success" });
    expect(methods()).toEqual(expect.arrayContaining(["initialize", "tools/call", "DELETE"]));
  });

  test("a server of the older era hears of a stop", async () => {
    const { outside, agent } = await setUp({}, { legacy: true });
    outside.hold("act");
    const outcome = agent.call();
    const request = await outside.arrival("act");
    agent.stop();
    expect(await outcome).toMatchObject({ reason: "outcome_unknown" });
    await until(() => request.hungUp);
  });

  test("with arguments: input, the tool gets the input alone, which must be an object", async () => {
    const { outside, agent } = await setUp({ arguments: "input" });
    expect(await agent.call({ input: [1] })).toMatchObject(failure("unreachable", "takes an object"));
    await agent.call();
    expect(outside.requests).toMatchObject([{ ...REQUEST.input, meta: { "invoq/idempotency-key": "call_1" } }]);
    expect(outside.requests[0].task).toBeUndefined();
  });

  const image = { type: "image", data: "AA==", mimeType: "image/png" };
  test.each([
    [{ content: [{ type: "text", text: "Booked" }], structuredContent: { id: 1 } }, { output: { id: 1 } }],
    [{ content: [image] }, { output: { content: [image] } }],
    [
      { content: [], structuredContent: { side_effects: [1] }, isError: true },
      { reason: "agent_error", sideEffects: [1] },
    ],
    [{ content: [], structuredContent: { ids: [2 ** 53] } }, failure("agent_error", "would be rounded")],
  ])("the result %j", async (result, outcome) => {
    const { outside, agent } = await setUp({ entry_point: "verbatim" }, { responseMode: "sse" });
    outside.on("verbatim", result);
    expect(await agent.call()).toMatchObject(outcome);
  });

  test("a tool that asks for more input has failed, and is not called again", async () => {
    const { outside, agent } = await setUp({ entry_point: "ask" });
    expect(await agent.call()).toMatchObject(failure("agent_error", "asked for more input", { acted: true }));
    expect(outside.log).toEqual(["ask"]);
  });

  test("a tool that the server lacks is not called", async () => {
    const { agent, methods } = await setUp({ entry_point: "verbatin" });
    expect(await agent.call()).toMatchObject(failure("unreachable", 'Did you mean "verbatim"?', { acted: false }));
    expect(methods()).not.toContain("tools/call");
  });

  test("a server that turns the worker away is unreachable", async () => {
    const { agent } = await setUp({}, { intercept: (_, response) => response.writeHead(401).end() });
    expect(await agent.call()).toMatchObject(failure("unreachable", "HTTP 401", { acted: false }));
  });

  test("a stop ends the wait for a server that never answers, and nothing was sent", async () => {
    const { agent, seen } = await setUp({}, { intercept: () => true });
    const outcome = agent.call();
    await until(() => seen.length);
    agent.stop("timeout");
    expect(await outcome).toMatchObject({ reason: "unreachable", acted: false });
  });

  const resultFor = (id, result) =>
    JSON.stringify({ jsonrpc: "2.0", id, result: { resultType: "complete", ...result } });

  test.each([
    ["application/json", (message) => message],
    ["text/event-stream", (message) => `data: ${message}\n\n`],
  ])("%s is read in the encoding and the charset that it declares", async (type, frame) => {
    const headers = { "content-type": `${type}; charset=latin1`, "content-encoding": "gzip" };
    const bytesFor = (id) => Buffer.from(frame(resultFor(id, { content: [{ type: "text", text: "Café" }] })), "latin1");
    const answer = (to, { id }) => to.writeHead(200, headers).end(gzipSync(bytesFor(id)));
    const { agent } = await setUp({}, onCall(answer));
    expect(await agent.call()).toMatchObject({ kind: "success", output: { text: "Café" } });
  });

  describe("a tool's own outputSchema", () => {
    function promising(value, answered, dialect = {}) {
      const outputSchema = { ...dialect, type: "object", properties: { value } };
      const results = {
        "tools/list": {
          tools: [{ name: "act", inputSchema: { type: "object" }, outputSchema }],
          ttlMs: 0,
          cacheScope: "private",
        },
        "tools/call": { content: [], structuredContent: { value: answered } },
      };
      const intercept = (message, to) =>
        results[message?.method] && json(to).end(resultFor(message.id, results[message.method]));
      return setUp({ rollback_endpoint: "act" }, { intercept });
    }

    test.each([
      [{ type: "string", format: "date-time" }, "2030-01-01T10:00:00", {}],
      [{ items: [{ type: "number" }] }, [1], { $schema: "http://json-schema.org/draft-07/schema#" }],
    ])("%j lets %j pass", async (schema, value, dialect) => {
      const { agent } = await promising(schema, value, dialect);
      expect(await agent.call()).toMatchObject({ kind: "success", output: { value } });
    });

    test("fails a call that breaks it and keeps the result, but fails no rollback", async () => {
      const { agent } = await promising({ type: "string" }, 7);
      expect(await agent.call()).toMatchObject(
        failure("agent_error", "outputSchema (reply/value must be string)", { output: { value: 7 } }),
      );
      expect(await agent.rollBack()).toMatchObject({ kind: "success" });
    });

    test("that does not compile keeps a call from being sent, but no rollback", async () => {
      const { agent, methods } = await promising({ $ref: "#/nowhere" }, 7);
      expect(await agent.call()).toMatchObject(
        failure("unreachable", "outputSchema is faulty", { acted: false, retry: false }),
      );
      expect(methods()).not.toContain("tools/call");
      expect(await agent.rollBack()).toMatchObject({ kind: "success" });
    });
  });

  const json = (response) => response.writeHead(200, { "content-type": "application/json" });
  const events = (response) => response.writeHead(200, { "content-type": "text/event-stream" });
  const rpcError = (id, code, data) => JSON.stringify({ jsonrpc: "2.0", id, error: { code, message: "No.", data } });

  test("the data of a JSON-RPC error is kept for the rollback", async () => {
    const data = { side_effects: ["draft"] };
    const { agent } = await setUp(
      {},
      onCall((to, { id }) => json(to).end(rpcError(id, -32603, data))),
    );
    expect(await agent.call()).toMatchObject(failure("agent_error", "No.", { output: data, sideEffects: ["draft"] }));
  });

  test.each([
    [
      "a JSON-RPC error",
      (to, { id }) => events(to).end(`data: ${rpcError(id, -32603)}\n\n`),
      "agent_error",
      "-32603: No.",
    ],
    ["a header mismatch", (to, { id }) => json(to).end(rpcError(id, -32020)), "agent_error", "-32020: No."],
    ["a redirect", (to) => to.writeHead(307, { location: "/mcp" }).end(), "agent_error", "HTTP 307"],
    ["not JSON", (to) => json(to).end("<html>"), "agent_error", "its reply is not JSON"],
    ["not JSON-RPC", (to) => json(to).end("{}"), "agent_error", "its reply is not JSON-RPC"],
    ["not UTF-8", (to) => json(to).end(Buffer.of(0xff)), "agent_error", "not UTF-8"],
    ["endless", (to) => pourEndlessly(events(to)), "agent_error", "larger than the limit"],
    ["a stream without a result", (to) => events(to).end(), "outcome_unknown", "its stream ended"],
  ])("an answer that is %s fails the call, which is not sent again", async (_, answer, reason, message) => {
    const { agent, methods } = await setUp({}, onCall(answer));
    expect(await agent.call()).toMatchObject(failure(reason, message, { acted: true }));
    expect(methods()).toEqual(["server/discover", "tools/list", "tools/call"]);
  });
});

describe("over stdio", () => {
  const serving = (server, members = {}) => agentOf({ protocol: "mcp", server, entry_point: "act", ...members });

  test.each(["legacy", "brittle"])("a %s server of the older era is called once", async (era) => {
    const outside = await startOutside();
    const agent = await serving([NODE, counterpart("mcp-stdio.js"), outside.url, era]);
    expect(await agent.call()).toMatchObject({ kind: "success" });
    expect(outside.log).toEqual(["act"]);
  });

  test("the server and its children are gone when the call ends", async () => {
    const outside = await startOutside();
    outside.on("act", ({ pid }) => livingIn(pid));
    const agent = await serving([NODE, counterpart("mcp-stdio.js"), outside.url], { env: { FORK: "1" } });
    expect((await agent.call()).output).toHaveLength(2);
    expect(livingIn(outside.requests[0].pid)).toEqual([]);
  });

  test("a server that fails to start says why, from a clean environment", async () => {
    setEnv({ API_KEY: "secret" });
    const agent = await serving(["sh", "-c", 'echo "API_KEY is ${API_KEY-unset}" >&2; exit 2']);
    expect(await agent.call()).toMatchObject(failure("unreachable", "status 2); stderr: API_KEY is unset"));
  });

  test("a server that prints without end is stopped", async () => {
    const agent = await serving(["cat", "/dev/zero"]);
    expect(await agent.call()).toMatchObject(failure("unreachable", "larger than the limit"));
  });
});
