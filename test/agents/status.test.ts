// A call that got no answer is put to the agent's status_endpoint, in every protocol, directly and in a workflow.
import { describe, expect, test } from "vitest";
import { delegate, step } from "../support/steps.js";
import { createWorld } from "../support/world.js";
import { PROTOCOLS } from "./protocols.js";

async function worldWith(protocol, members = {}) {
  const world = await createWorld();
  const { files = {}, ...entry } = await PROTOCOLS[protocol].entry(world.outside.url);
  const booking = delegate("a", { task: { truth: "${truth}" } });
  world.define({
    workflows: { w: { inputs: ["truth"], steps: [booking, step("tell", { input: { of: "${a.result}" } })] } },
    agents: { a: { ...entry, ...members } },
  });
  for (const [name, text] of Object.entries(files)) world.write(`catalog/${name}`, text);
  world.outside.on("status", ({ input }) => ({ outcome: input.truth, output: { from: "status" } }));
  return world;
}

const call = (world, truth, options) => world.client.invokeAgent("a", "Book it", { input: { truth }, ...options });

/** A direct call and a workflow for each answer. `lose` is what becomes of the first request of each. */
async function startCalls(world, lose) {
  const { outside, client } = world;
  const sent = (id) => outside.all("act").filter(({ call_id }) => call_id === id).length;
  outside.on("act", (request) => (sent(request.call_id) === 1 ? lose(request) : { from: "act" }));
  const truths = ["happened", "not_happened"];
  const calls = await Promise.all(truths.map((truth) => call(world, truth)));
  const runs = await Promise.all(truths.map((truth) => client.invoke("w", { truth })));
  return async () => {
    expect(await Promise.all([...calls, ...runs].map((one) => one.result()))).toMatchObject([
      { result: { from: "status" } },
      { result: { from: "act" } },
      { status: "completed", effects: [{ status: "stands" }] },
      { status: "completed", effects: [{ status: "stands" }] },
    ]);
    expect(
      outside
        .all("tell")
        .map(({ input }) => input.of.from)
        .sort(),
    ).toEqual(["act", "status"]);
    const asked = new Map(outside.all("status").map(({ call_id, input }) => [call_id, input.truth]));
    expect([...asked].map(([id, truth]) => `${truth}: sent ${sent(id)}`).sort()).toEqual([
      ...Array(2).fill("happened: sent 1"),
      ...Array(2).fill("not_happened: sent 2"),
    ]);
    expect([outside.all("act").length, outside.all("undo")]).toEqual([6, []]);
    expect((await client.inbox.list()).filter(({ kind }) => kind === "alert")).toEqual([]);
  };
}

describe.each(Object.keys(PROTOCOLS))("%s", (protocol) => {
  test("a call whose worker is killed is adopted or sent again, and never undone", async () => {
    const world = await worldWith(protocol);
    const worker = await world.workerProcess();
    const check = await startCalls(world, () => new Promise(() => {}));
    await world.outside.arrival("act", 4);
    await worker.kill();
    await world.worker({ lockDuration: "2s" });
    await check();
  });

  // A function has no connection.
  test.skipIf(protocol === "function")("so is one whose connection breaks", async () => {
    // The counterpart over http can only break all its connections at once.
    const world = await worldWith(protocol, { concurrency: 1 });
    await world.worker({ concurrency: protocol === "mcp over http" ? 1 : 4 });
    const check = await startCalls(world, ({ response }) => void response.destroy());
    await check();
  });

  test("a call that the agent fails, or that times out, is undone without asking", async () => {
    const world = await worldWith(protocol);
    await world.worker();
    world.outside.fail("act");
    const failed = await (await call(world, "happened")).result();
    world.outside.hold("act");
    const slow = await (await call(world, "happened", { timeout: "3s" })).result();
    expect([failed, slow]).toMatchObject([
      { error: { error_code: "agent_error" }, rollback_status: "completed" },
      { error: { error_code: "timeout" }, rollback_status: "completed" },
    ]);
    expect(world.outside.log).toEqual(["act", "undo", "act", "undo"]);
  });
});

test("an endpoint that does not know, or fails, is asked again with a new key, and its secret is never stored", async () => {
  const world = await worldWith("http", PROTOCOLS.http.withSecret());
  const { outside } = world;
  world.env = { TOKEN: "hunter2-hunter2" };
  outside.on("act", ({ response }) => void response.destroy());
  outside.on("status", ({ headers: { authorization } }) => {
    const nth = outside.all("status").length;
    if (nth === 2) throw new Error(`bad token ${authorization}`);
    return { outcome: nth === 1 ? "unknown" : "happened", output: { authorization } };
  });
  const worker = await world.workerProcess();
  const run = await world.client.invoke("w", { truth: "" });
  const asking = await world.reaches(run, ({ waiting_for }) => JSON.stringify(waiting_for).includes("bad token"));
  const ended = await run.result();

  expect([ended.status, outside.log]).toEqual(["completed", ["act", "status", "status", "status", "tell"]]);
  expect(new Set(outside.requests.map(({ headers }) => headers["idempotency-key"])).size).toBe(5);
  expect(outside.all("tell")[0].input).toEqual({ of: { authorization: "${env:TOKEN}" } });
  expect(JSON.stringify([asking, ended, worker.stderr])).not.toContain("hunter2");
});

test("a call whose connection always breaks is given up after five, with nothing to undo", async () => {
  const world = await worldWith("http");
  world.outside.on("act", ({ response }) => void response.destroy());
  await world.worker();
  const ended = await (await call(world, "not_happened")).result();
  expect(ended).toMatchObject({ error: { error_code: "outcome_unknown" }, rollback_status: "not_needed" });
  const sent = world.outside.all("act").map(({ call_id }) => call_id);
  expect([sent, world.outside.all("undo")]).toEqual([Array(5).fill(ended.call_id), []]);
});
