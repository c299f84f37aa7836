// Later results, limits, service status, served capabilities, handoffs and secrets.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { completeTask } from "../src/operations/runs/tasks.js";
import { delegate, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const accepting = ({ response }) => void response.writeHead(202).end();

async function acceptedCall(entry = {}, members = {}) {
  const world = await createWorld({
    workflows: { w: [delegate("writer", members)], other: [step("look")] },
    agents: { writer: entry },
  });
  world.outside.on("writer", accepting);
  await world.worker({ concurrency: 1 });
  const run = await world.client.invoke("w");
  await world.reaches(run, ({ status }) => status === "waiting");
  return { world, run, callId: world.outside.requests[0].call_id };
}

async function allStored({ redis, prefix }) {
  const read = {
    string: ["get"],
    hash: ["hgetall"],
    list: ["lrange", 0, -1],
    set: ["smembers"],
    zset: ["zrange", 0, -1],
    stream: ["xrange", "-", "+"],
    none: ["get"],
  };
  const stored = (await redis.keys(`${prefix}*`)).map(async (key) => {
    const [command, ...args] = read[await redis.type(key)];
    return [key, await redis[command](key, ...args)];
  });
  return JSON.stringify(await Promise.all(stored));
}

test("after a 202 no worker is held, and agent complete gives the result, once", async () => {
  const { world, run, callId } = await acceptedCall();
  expect((await world.run("other")).status).toBe("completed");

  const complete = (result) => world.cli("agent", "complete", callId, "--result", result, "--json");
  expect(await complete('{"text":"Done."}')).toMatchObject({ code: 0, json: { state: "done", status: "success" } });
  expect((await run.result()).result.writer.result).toEqual({ text: "Done." });
  expect([(await complete('{"text":"Done."}')).code, (await complete('{"text":"Other."}')).code]).toEqual([0, 2]);
});

test("agent fail rolls the call back, and so does a later result that breaks output_schema", async () => {
  const failed = await acceptedCall();
  await failed.world.cli(
    "agent",
    "fail",
    failed.callId,
    "--message",
    "No ink",
    "--result",
    '{"side_effects":["draft"]}',
  );
  expect((await failed.run.result()).calls).toMatchObject([
    { error: { error_message: "No ink" }, rollback_status: "completed" },
  ]);
  expect(failed.world.outside.all("undo writer")).toMatchObject([{ side_effects: ["draft"] }]);

  const { world, run, callId } = await acceptedCall({ output_schema: { type: "object", required: ["text"] } });
  await world.client.agents.complete(callId, { txet: "Done." });
  expect((await run.result()).calls).toMatchObject([
    { error: { error_code: "agent_error" }, rollback_status: "completed" },
  ]);
});

test("a result that comes after the timeout is refused, and undone again", async () => {
  const { world, run, callId } = await acceptedCall({ timeout: "2s" });
  expect((await run.result()).error.code).toBe("R401");
  await expect(world.client.agents.complete(callId, { text: "Late." })).rejects.toMatchObject({ code: "conflict" });
  expect((await world.outside.arrival("undo writer", 2)).output).toEqual({ text: "Late." });
});

test("a waiting delegate takes agent complete as its event", async () => {
  const { world, run, callId } = await acceptedCall({}, { wait: { event_type: "written" }, timeout: "1h" });
  await world.client.agents.complete(callId, { text: "Done." });
  expect((await run.result()).result.writer.result).toMatchObject({ text: "Done.", sender: "writer" });
});

test("an agent's concurrency holds across workers, and its waiting calls hold up no other work", async () => {
  const world = await createWorld({ workflows: { other: [step("look")] }, agents: { slow: { concurrency: 2 } } });
  let [inFlight, most] = [0, 0];
  let open = false;
  world.outside.on("slow", async () => {
    most = Math.max(most, ++inFlight);
    await until(() => open);
    inFlight--;
  });
  await Promise.all([world.worker({ concurrency: 2 }), world.worker({ concurrency: 2 })]);
  const calls = await Promise.all(Array.from({ length: 12 }, () => world.client.invokeAgent("slow", "Think")));
  await world.outside.arrival("slow", 2);

  expect((await world.run("other")).status).toBe("completed");
  for (const { call_id } of calls)
    if ((await world.client.runs.showCall(call_id)).state === "pending") {
      await world.client.runs.cancel(call_id);
      break;
    }
  open = true;
  expect(
    (await Promise.all(calls.map((call) => call.result()))).filter(({ status }) => status === "success"),
  ).toHaveLength(11);
  expect([most, world.outside.all("slow").length]).toEqual([2, 11]);
  expect(await world.keys("limit:*")).toEqual([]);
});

test("an agent's rate limit holds across workers", async () => {
  const world = await createWorld({ agents: { busy: { rate_limit: { max: 2, per: "400ms" } } } });
  await Promise.all([world.worker(), world.worker()]);
  const before = Date.now();
  const arrivals = [];
  world.outside.on("busy", () => void arrivals.push(Date.now() - before));
  await Promise.all(Array.from({ length: 6 }, async () => (await world.client.invokeAgent("busy", "Go")).result()));
  expect(arrivals[2]).toBeGreaterThanOrEqual(400);
  expect(arrivals[4]).toBeGreaterThanOrEqual(800);
});

test("agent status takes an agent out of service on every worker, and cannot overrule the registry", async () => {
  const world = await createWorld({ agents: { courier: {}, retired: { status: "retired" } } });
  await Promise.all([world.worker(), world.worker()]);
  const outcome = async () => (await (await world.client.invokeAgent("courier", "Book it")).result()).error?.error_code;

  expect((await world.cli("agent", "status", "courier", "paused")).code).toBe(0);
  expect(await Promise.all([outcome(), outcome(), outcome()])).toEqual(Array(3).fill("agent_unavailable"));
  expect((await world.cli("agent", "list", "--json")).json).toMatchObject([
    { id: "courier", status: "paused" },
    { status: "retired" },
  ]);
  await world.client.agents.status("courier", "available");
  expect(await outcome()).toBeUndefined();
  expect(world.outside.log).toEqual(["courier"]);
  await expect(world.client.agents.status("retired", "available")).rejects.toThrow("change it there");
  await expect(world.client.agents.status("curier", "paused")).rejects.toThrow("did you mean 'courier'?");
});

test("an agent that serves capabilities is told which, with its domain and what it has to answer", async () => {
  const world = await createWorld({
    workflows: {
      w: [
        step("detect", { domain: "entity", input: { data: {}, pattern: "p" } }),
        step("summarise"),
        delegate("model"),
      ],
    },
    agents: { model: { serves: ["detect", "summarise"], read_only: true } },
    handlers: [{ id: "summarise", output: z.object({ gist: z.string() }) }],
  });
  world.outside.on("model", { detected: true, confidence: 1, gist: "" });
  await world.worker();
  expect((await world.run("w")).error).toBeNull();
  const [standard, own, delegated] = world.outside.requests;
  const detected = { properties: { detected: { type: "boolean" } }, required: expect.arrayContaining(["detected"]) };
  expect(standard).toMatchObject({ capability: "detect", domain: "entity", output_schema: detected });
  expect(own).toMatchObject({ capability: "summarise", domain: null, output_schema: { required: ["gist"] } });
  expect(delegated).not.toHaveProperty("capability");
});

test("an agent that serves a capability is called for its steps, and rolled back like any call", async () => {
  const world = await createWorld({
    workflows: {
      w: {
        "x-on-fail": "rollback",
        steps: [step("book", { input: { seat: 7 } }), step("summarise", { input: { of: "${book.ticket}" } })],
      },
    },
    agents: { booker: { serves: ["book"] }, reader: { serves: ["summarise"], read_only: true } },
  });
  world.outside.on("booker", { ticket: "T-1" });
  world.outside.fail("reader");
  await world.worker();

  expect((await world.run("w")).calls).toMatchObject([
    { rollback_status: "completed" },
    { rollback_status: "not_needed" },
  ]);
  expect(world.outside.requests).toMatchObject([
    { name: "booker", task: "Do book.", input: { seat: 7 } },
    { name: "reader", input: { of: "T-1" } },
    { name: "undo booker", output: { ticket: "T-1" }, error: null },
  ]);
});

test("a handoff is stored, exported and announced, and another agent goes on from it", async () => {
  const world = await createWorld({ agents: { first: {}, second: {} } });
  world.outside.on("first", { handoff: { done: ["outline"], handoff_id: "../../escape" } });
  await world.worker();
  expect((await world.cli("agent", "invoke", "first", "Start", "--json")).json.handoff).toBe("H-001");
  expect(world.read(".agent/handoffs/H-001.json")).toMatchObject({ agent_id: "first", context: { done: ["outline"] } });
  expect(await world.client.inbox.list()).toContainEqual(expect.objectContaining({ kind: "handoff" }));

  expect((await world.cli("agent", "invoke", "second", "Finish", "--handoff", "H-001")).code).toBe(0);
  expect(world.outside.all("second")).toMatchObject([
    { task: "Finish", handoff: { handoff_id: "H-001", context: { done: ["outline"] } } },
  ]);
  expect((await world.cli("agent", "invoke", "second", "Finish", "--handoff", "H-404")).code).toBe(2);
});

test("a worker with --artifacts gives each call of a workflow its own folder", async () => {
  const world = await createWorld({
    workflows: { w: [delegate("good"), delegate("bad")] },
    agents: { good: {}, bad: {} },
  });
  world.outside.fail("bad");
  await world.workerProcess("--artifacts", "out");
  const { run_id, calls } = await world.run("w", {}, { id: "../../escape" });

  expect(await until(() => world.read(`out/.agent/runs/${run_id}/error.json`))).toMatchObject({ error_code: "R402" });
  expect(world.read(`out/.agent/runs/${run_id}/rollback.json`).not_rolled_back).toMatchObject([{ step: "good" }]);
  expect(world.read(`out/.agent/runs/${calls[0].call_id}/result.json`).status).toBe("success");
  expect(world.read(`out/.agent/runs/${calls[1].call_id}/error.json`).error_code).toBe("agent_error");
  expect((await world.cli("runs", "export", run_id, "--json")).json).toContain(`.agent/runs/${run_id}/result.json`);
});

test("a secret that the agent echoes is in no key, log, output or file, and its rollback gets its own words back", async () => {
  const secret = "s3cr3t/t0ken+value";
  const world = await createWorld({
    workflows: { w: { "x-on-fail": "rollback", steps: [delegate("echo"), delegate("angry")] } },
    agents: Object.fromEntries(
      ["echo", "angry"].map((id) => [id, { headers: { Authorization: "Bearer ${env:TOKEN}" } }]),
    ),
  });
  const echo = ({ headers }) => ({
    [secret]: headers.authorization,
    side_effects: [secret],
    handoff: encodeURIComponent(secret),
  });
  world.outside.on("echo", echo);
  world.outside.fail("angry", `bad token ${secret}`);
  world.outside.fail("undo angry", `still bad: ${secret}`);
  world.env = { TOKEN: secret, LOG_LEVEL: "debug" };
  const worker = await world.workerProcess();
  const run = await world.run("w");
  await world.client.rollbacks.resolve(run.waiting_for[0].rollback_id, { note: "Seen." });
  expect((await world.outside.arrival("undo echo")).side_effects).toEqual([secret]);

  const outputs = await Promise.all(
    ["show", "trace", "export"].map((verb) => world.cli("runs", verb, run.run_id, "--json")),
  );
  const paths = readdirSync(join(world.dir, ".agent"), { recursive: true }).map((path) =>
    join(world.dir, ".agent", path),
  );
  const files = paths.filter((path) => statSync(path).isFile()).map((path) => readFileSync(path, "utf8"));
  const everything = JSON.stringify([await allStored(world), worker.stderr, outputs, files]);
  expect(everything).toContain("bad token ${env:TOKEN}");
  expect(everything).not.toContain("t0ken");
});

test.each(["complete", "fail"])(
  "agent %s hides secrets that only the worker has, and the rollback gets the agent's own words",
  async (verb) => {
    const entry = { headers: { Authorization: "${env:AUTH}" } };
    const world = await createWorld({ workflows: { w: [delegate("writer")] }, agents: { writer: entry } });
    world.outside.on("writer", accepting);
    world.env = { AUTH: "Bearer s3cr3t-t0ken" };
    await world.workerProcess();
    const run = await world.client.invoke("w");
    const { call_id, headers, callback_token } = await world.outside.arrival("writer");

    const words = { whole: headers.authorization, literal: "${env:AUTH}", handoff: "Use s3cr3t-t0ken." };
    const result = { ...words, side_effects: [words], callback_token };
    const report = () =>
      world.client.agents[verb](call_id, verb === "fail" ? { message: "bad s3cr3t-t0ken", result } : result);
    await report();
    const [call] = (await run.result()).calls;
    await report();
    if (verb === "fail") expect(call.error.error_message).toBe("bad ${env:AUTH#headers.Authorization.token}");
    else expect(call.result).toMatchObject({ whole: "${env:AUTH}", literal: "${env:AUTH}" });

    if (verb === "complete") await world.client.runs.rollback(call.run_id);
    expect(await world.outside.arrival("undo writer")).toMatchObject({ output: words, side_effects: [words] });
    expect((await world.client.agents.handoff("H-001")).context).toMatch(/^Use \$\{env:AUTH/);
    expect(await allStored(world)).not.toMatch(new RegExp(`s3cr3t|${callback_token}`));
  },
);

test("a reference that an agent writes is its result as written, and is not expanded for its rollback", async () => {
  const entry = { headers: { Key: "${env:TOKEN}" } };
  const world = await createWorld({ workflows: { w: [delegate("echo")] }, agents: { echo: entry } });
  const reply = { read: "${env:TOKEN} ${env:literal:TOKEN}" };
  world.outside.on("echo", reply);
  world.env = { TOKEN: "s3cr3t-t0ken" };
  await world.workerProcess();

  const { run_id, result, calls } = await world.run("w");
  expect([result.echo.result, calls[0].result]).toEqual([reply, reply]);
  await world.client.runs.rollback(run_id);
  expect((await world.outside.arrival("undo echo")).output).toEqual(reply);
});

test("an event that is a call's result has its secrets hidden, and its references stay text", async () => {
  const world = await createWorld({
    workflows: { w: [delegate("writer", { wait: { event_type: "written" }, timeout: "1h" })] },
    agents: { writer: { headers: { Key: "${env:TOKEN}" } } },
  });
  world.outside.on("writer", accepting);
  world.env = { TOKEN: "s3cr3t-t0ken" };
  await world.workerProcess();
  const run = await world.client.invoke("w");
  await world.reaches(run, ({ status }) => status === "waiting");
  const side_effects = ["s3cr3t-t0ken", "${env:TOKEN}"];
  const task_id = world.outside.requests[0].call_id;
  await world.client.events.send("written", { task_id, side_effects }, { as: "writer", sourceKind: "agent" });

  const ended = await run.result();
  expect(ended.effects[0].side_effects).toEqual(["${env:TOKEN}", "${env:TOKEN}"]);
  expect(JSON.stringify(ended)).not.toContain("s3cr3t");
  await world.client.runs.rollback(ended.run_id);
  expect((await world.outside.arrival("undo writer")).side_effects).toEqual(side_effects);
});

test("a later result that has the error_field set is a failure", async () => {
  const { world, run, callId } = await acceptedCall({ error_field: "is_error" });
  await world.client.agents.complete(callId, { is_error: true });
  expect((await run.result()).calls).toMatchObject([
    { error: { error_code: "agent_error" }, rollback_status: "completed" },
  ]);
});

test("a 202 that is stored after the agent's own failure does not replace what the rollback is given", async () => {
  const world = await createWorld({ workflows: { w: [delegate("writer")] }, agents: { writer: {} } });
  const { outside, client } = world;
  outside.hold("writer");
  const worker = await world.worker();
  const run = await client.invoke("w");
  const { call_id } = await outside.arrival("writer");
  await client.agents.fail(call_id, { result: { draft: 7 } });
  await run.result();
  await worker.close();

  await world.worker();
  const outcome = { kind: "accepted", output: {} };
  await completeTask(client.store, run.run_id, { task: 1, token: "the worker's", effect: 0, outcome });
  await world.reaches(run, ({ rollback_status }) => rollback_status === "completed");
  expect(outside.all("undo writer").at(-1).output).toEqual({ draft: 7 });
});

test("a waiting delegate's call stays open after its 202, and fails like any other", async () => {
  const members = { wait: { event_type: "written" }, timeout: "1h", constraints: { on_fail: "notify" } };
  const { world, run, callId } = await acceptedCall({}, members);
  expect((await world.client.runs.showCall(callId)).state).toBe("running");
  await world.client.agents.fail(callId, { result: { side_effects: ["draft"] } });

  expect((await run.result()).calls).toMatchObject([
    { status: "failed", rollback_status: "held", rollback: { not_rolled_back: ["draft"] } },
  ]);
  expect(await world.client.inbox.list()).toMatchObject([{ source: "agent-invoke", needs_person: true }]);
});

test("only a call over http can be completed from outside", async () => {
  const world = await createWorld({
    agents: { local: { protocol: "function", entry_point: "./hang.mjs#call", rollback_endpoint: null } },
  });
  world.write(
    "catalog/hang.mjs",
    "export const call = (_, { signal }) => new Promise((done) => (signal.onabort = done));",
  );
  await world.worker();
  const { call_id } = await world.client.invokeAgent("local", "Think");
  await until(async () => (await world.client.runs.showCall(call_id)).state === "running");
  await expect(world.client.agents.complete(call_id)).rejects.toThrow("was not sent over http");
});

test("one agent's variables leave another's replies alone", async () => {
  const world = await createWorld({ agents: { staged: { headers: { Stage: "${env:STAGE}" } }, shop: {} } });
  world.env = { STAGE: "prod" };
  world.outside.on("shop", { product: "prod_123" });
  await world.workerProcess();
  expect((await (await world.client.invokeAgent("shop", "Look")).result()).result).toEqual({ product: "prod_123" });
});

test("a worker refuses a slip in the constraints that invoq reads", async () => {
  const world = await createWorld({
    workflows: { w: [delegate("a", { constraints: { on_fail: "notfy", capabilites: [] } })] },
    agents: { a: {} },
  });
  await expect(world.worker()).rejects.toThrow(/(?=.*"capabilities"\?)(?=.*notify)/s);
});

test.each([
  ["an error", 500],
  ["a 202", 202],
])("an agent that answers with %s after its rollback is rolled back again", async (_, status) => {
  const world = await createWorld({ agents: { courier: { timeout: "1s" } } });
  world.outside.hold("courier");
  await world.worker();
  const call = await world.client.invokeAgent("courier", "Book.");
  expect(await call.result()).toMatchObject({ error: { error_code: "timeout" }, rollback_status: "completed" });

  (await world.outside.arrival("courier")).response.writeHead(status).end('{"side_effects": ["booked"], "slot": 7}');
  expect(await world.outside.arrival("undo courier", 2)).toMatchObject({
    side_effects: ["booked"],
    output: { slot: 7 },
  });
});

test.each([
  [200, "stands"],
  [202, "unknown"],
  [500, "unknown"],
])("a %i that comes after a person has resolved a call with no undo asks for them again", async (code, status) => {
  const world = await createWorld({ agents: { courier: { timeout: "1s", rollback_endpoint: undefined } } });
  world.outside.hold("courier");
  await world.worker();
  const { run_id, call_id } = await (await world.client.invokeAgent("courier", "Book.")).result();
  await world.client.rollbacks.resolve(call_id, { note: "Nothing was booked." });
  for (const { id } of await world.client.inbox.list()) await world.client.inbox.ack(id);

  (await world.outside.arrival("courier")).response.writeHead(code).end('{"side_effects": ["booked"]}');
  const alert = await until(async () => (await world.client.inbox.list())[0]);
  expect(alert).toMatchObject({ needs_person: true, message: expect.stringContaining("After it had been given up") });
  expect((await world.client.runs.show(run_id)).effects).toMatchObject([
    { status, rollback_status: "unavailable", side_effects: ["booked"] },
  ]);
});

test("a failure that comes after a person has resolved a held call holds it again", async () => {
  const world = await createWorld({ agents: { writer: {} } });
  world.outside.on("writer", ({ response }) => void response.writeHead(202).end('{"handoff": {"summary": "Go on."}}'));
  await world.worker();
  const { call_id } = await world.client.invokeAgent("writer", "Write.", { onFail: "notify" });
  await until(async () => (await world.client.inbox.list()).some(({ kind }) => kind === "handoff"));
  await world.client.runs.cancel(call_id);
  await until(async () => (await world.client.runs.showCall(call_id)).rollback_status === "held");
  await world.client.rollbacks.resolve(call_id, { note: "There is no draft." });

  const failing = world.client.agents.fail(call_id, { result: { side_effects: ["draft"] } });
  await expect(failing).rejects.toMatchObject({ code: "conflict" });
  expect((await world.client.inbox.list())[0].message).toContain("still at work. What it did may stand");
  expect(await world.client.rollbacks.list()).toMatchObject([{ rollback_status: "held", side_effects: ["draft"] }]);
  expect(world.outside.all("undo writer")).toEqual([]);
});

test("a handoff that comes with a 202 is announced, and a failure that comes too late is rolled back again", async () => {
  const world = await createWorld({ agents: { writer: {} } });
  world.outside.on("writer", ({ response }) => void response.writeHead(202).end('{"handoff": {"summary": "Go on."}}'));
  await world.worker();
  const { call_id } = await world.client.invokeAgent("writer", "Write.");
  await until(async () => (await world.client.inbox.list()).some(({ kind }) => kind === "handoff"));
  await world.client.runs.cancel(call_id);
  await world.result({ run_id: call_id });

  const failing = world.client.agents.fail(call_id, { result: { side_effects: ["draft"] } });
  await expect(failing).rejects.toMatchObject({ code: "conflict" });
  expect((await world.outside.arrival("undo writer", 2)).side_effects).toEqual(["draft"]);
});
