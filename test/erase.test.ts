// Erasing a person, and what the audit log holds.
import { expect, test } from "vitest";
import { audited } from "./support/audit.js";
import { stringify } from "yaml";
import { contentsOf } from "./formats/dataset.js";
import { startRedis } from "./support/servers.js";
import { delegate, gated, invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const [ADA, BOB] = ["12 Ada Lane", "34 Bob Street"];
const address = { address: "${address}" };
const project = {
  workflows: {
    w: {
      inputs: ["address"],
      steps: [
        step("receive", { timeout: "1h", wait: { event_type: "moved", correlate: address } }),
        delegate("courier", { task: address }),
        invoke("item", { "x-for-each": { items: ["${address}"], as: "address" } }),
        step("check", { input: address }),
      ],
    },
    item: {
      inputs: ["address"],
      steps: [
        gated("ship", { input: address }),
        step("audit", { input: { event: { type: "shipped" }, context: address } }),
      ],
    },
    triggered: {
      inputs: { event: { ref: "schemas/event_schema.yaml#/event" } },
      triggers: [{ kind: "event", event: { event_type: "joined", delivers_to: "event" } }],
      steps: [step("look")],
    },
  },
  agents: { courier: {} },
};

async function start(redisUrl?, options = {}) {
  const world = await createWorld(project, redisUrl);
  const { client, outside } = world;
  const webhooks = [{ id: "hook", url: `${outside.url}/hook`, format: "slack" }];
  world.write("catalog/registry.yaml", stringify({ ...world.read("catalog/registry.yaml"), webhooks }));
  world.write("catalog/schemas/event_schema.yaml", "event: { type: object }");
  outside.on("hook", ({ response }) => void response.writeHead(503, { "Retry-After": "3600" }).end());
  outside.on("courier", ({ input }) => ({ handoff: input }));
  const worker = await world.worker(options);
  async function serve(address, customer) {
    const run = await client.invoke("w", { address }, { id: `move to ${address}`, tags: { customer, address } });
    await client.events.send("moved", { address });
    await client.approvals.approve((await world.approval()).approval_id, { as: "dana", note: `Called at ${address}.` });
    return run;
  }
  const holding = async (text) =>
    (await contentsOf(world)).filter(([, value]) => value.includes(text)).map(([key]) => key);
  const isQuiet = async () =>
    (await world.queue("webhooks").getJobCountByTypes("active", "waiting")) === 0 &&
    (await world.redis.xinfo("GROUPS", `${world.prefix}:feed`)).every((group) => group[5] === 0);
  return { world, worker, client, serve, holding, quiet: () => until(isQuiet) };
}

test("after erasing by tag, no key holds the value, and the log still says who decided what", async () => {
  const { world, client, serve, holding, quiet } = await start();
  world.outside.on("check", ({ input }) => Promise.reject(new Error(`Nobody lives at ${input.address}.`)));
  const first = await (await serve(ADA, "c7")).result();
  world.outside.on("check", {});
  await (await client.runs.retry(first.run_id)).result();
  const other = await (await serve(BOB, "c8")).result();
  await quiet();
  const before = await holding(ADA);
  for (const kind of ["run:", "trace:", "audit-values", "feed", "events:", "handoff:", "caller-ids", "q:webhooks:"])
    expect(before).toContainEqual(expect.stringMatching(`^${kind}`));

  const erase = async (...flags) =>
    (await world.cli("runs", "erase", "--tag", "customer=c7", "--as", "sam", "--json", ...flags)).json;
  expect([await erase("--dry-run"), await holding(ADA)]).toEqual([{ matched: 2, done: 0, refused: [] }, before]);
  expect([await erase(), await holding(ADA)]).toEqual([{ matched: 2, done: 2, refused: [] }, []]);

  const entries = await audited(client);
  expect(entries.filter(({ type }) => type === "approval.vote")).toMatchObject([
    { by: "dana", decision: "approved", step: "ship", erased: true },
    { by: "dana", note: `Called at ${BOB}.` },
  ]);
  expect(entries).toContainEqual(expect.objectContaining({ type: "run.erased", run_id: first.run_id, by: "sam" }));
  expect(await client.runs.show(other.run_id)).toEqual(other);
  expect(await client.invoke("w", { address: ADA }, { id: `move to ${ADA}` })).toMatchObject({ created: false });
});

test.each(["tag", "id"])("what outlives a run is erased by its %s", async (by) => {
  const { world, client, serve, holding, quiet } = await start(undefined, { retention: "1ms" });
  const { run_id } = await serve(ADA, "c7");
  await until(async () => (await world.keys("run:*")).length === 0);
  await quiet();
  expect(await holding(ADA)).toEqual(expect.arrayContaining(["audit-values", "handoff:H-001"]));

  expect(await client.runs.erase(by === "id" ? run_id : { tags: { customer: "c7" } })).toEqual({
    matched: 1,
    done: 1,
    refused: [],
  });
  expect(await holding(ADA)).toEqual([]);
  await expect(client.runs.erase("run_0000000000000000")).rejects.toThrow("there is no run");
});

test("erasing a run that is gone takes its retry too", async () => {
  const { world, client, serve, holding, quiet } = await start();
  world.outside.fail("check");
  const first = await (await serve(ADA, "c7")).result();
  world.outside.on("check", {});
  await (await client.runs.retry(first.run_id)).result();
  await quiet();
  await world.redis.del(...["run", "trace"].map((kind) => `${world.prefix}:${kind}:${first.run_id}`));
  await client.runs.erase(first.run_id);
  expect(await client.runs.list()).toEqual([]);
  expect(await holding(ADA)).not.toContain("audit-values");
});

test("a notice that is being sent to a webhook is not tried again, and holds up no erasure", async () => {
  const { world, client, serve, holding } = await start();
  const { outside } = world;
  outside.hold("hook");
  await (await serve(ADA, "c7")).result();
  await outside.arrival("hook");
  const erasing = client.runs.erase({ tags: { customer: "c7" } });
  await until(async () => (await world.keys("erased:*")).length > 0);
  outside.fail("hook");
  for (const { response } of outside.all("hook")) response.writeHead(503).end();
  expect([await erasing, await holding(ADA)]).toEqual([{ matched: 1, done: 1, refused: [] }, []]);
});

test("the event that started a run goes with it", async () => {
  const { world, client, holding, quiet } = await start();
  const [run_id] = (await client.events.send("joined", { address: ADA })).run_ids;
  await world.result({ run_id });
  await quiet();
  await client.runs.erase(run_id);
  expect(await holding(ADA)).toEqual([]);
});

test("a run that is open is refused whole, and so is an item alone", async () => {
  const { world, client } = await start();
  const tags = { customer: "c7" };
  await client.invoke("w", { address: ADA }, { tags });
  await client.events.send("moved", { address: ADA });
  const { run_id: item } = await world.approval();

  expect(await client.runs.erase({ tags })).toMatchObject({
    done: 0,
    refused: [{ message: expect.stringContaining("cancel it") }],
  });
  await expect(client.runs.erase(item)).rejects.toThrow("it is an item");
  expect(await audited(client)).toContainEqual(expect.objectContaining({ inputs: { address: ADA } }));
});

test("erasing and trimming work on a full Redis", async () => {
  const { world, worker, client, serve, holding, quiet } = await start((await startRedis()).url);
  await (await serve(ADA, "c7")).result();
  await (await serve(BOB, "c8")).result();
  await quiet();
  await worker.close();
  await world.redis.config("SET", "maxmemory", "1");
  await expect(client.invoke("w")).rejects.toThrow("memory");

  expect((await world.cli("runs", "erase", "--tag", "customer=c7", "--json")).json).toMatchObject({ done: 1 });
  expect(await holding(ADA)).toEqual([]);
  expect((await world.cli("audit", "trim", "--before", "0s")).code).toBe(0);
  expect([await audited(client), await world.keys("audit-values")]).toMatchObject([[{ type: "audit.trimmed" }], []]);
});

test("the audit log holds a value once, trim bounds it, and doctor gives its size", async () => {
  const world = await createWorld({
    workflows: { w: { inputs: ["letter"], steps: [gated("mail", { input: { letter: "${letter}" } })] } },
  });
  const { client } = world;
  await world.worker();
  const megabytes = async () =>
    Number(/about ([\d.]+) MB/.exec((await client.doctor()).find(({ check }) => check === "audit").message)[1]);
  await world.run("w", { letter: "x".repeat(1_000_000) });
  expect(await megabytes()).toBeCloseTo(1.15, 0);
  const [{ shown, inputs }] = await audited(client);
  expect([shown, inputs.letter.length]).toEqual([[inputs], 1_000_000]);
  const between = new Date(Date.now() + 1);
  await until(() => Date.now() > between.getTime() + 1);
  await world.approve();

  expect(await client.audit.trim({ before: between, dryRun: true })).toEqual({ matched: 1, done: 0 });
  expect(await client.audit.trim({ before: between })).toEqual({ matched: 1, done: 1 });
  expect((await audited(client)).map(({ type }) => type)).toEqual([
    "approval.vote",
    "approval.approved",
    "audit.trimmed",
  ]);
  expect(await megabytes()).toBeLessThan(0.1);
});

test("a list and its retry, which have the same tags, are erased together", async () => {
  const each = { items: [1, 2, 3], as: "n", on_error: "continue" };
  const workflows = {
    w: [invoke("item", { "x-for-each": each })],
    item: { inputs: ["n"], steps: [step("check", { input: { n: "${n}" } })] },
  };
  const world = await createWorld({ workflows });
  world.outside.on("check", ({ response }) => void response.writeHead(500).end());
  await world.worker();
  const tags = { customer: "ada" };
  const first = await world.run("w", {}, { id: "order-1", tags });
  world.outside.on("check", {});
  await (await world.client.runs.retry(first.run_id)).result();
  expect(await world.client.runs.erase({ tags })).toEqual({ matched: 2, done: 2, refused: [] });
  expect(await world.keys("run:*")).toEqual([]);
});
