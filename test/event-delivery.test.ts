// An accepted event is delivered, to one wait of each workflow, or kept for a day.
import { expect, test } from "vitest";
import { Keys } from "../src/store/keys.js";
import { startRedis } from "./support/servers.js";
import { invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const receive = (members = {}, correlate = { order: "${order}" }) =>
  step("receive", { timeout: "1h", wait: { event_type: "paid", correlate }, ...members });
const awaiting = (...steps) => ({ inputs: { order: { type: ["string", "integer"] } }, steps });
const isWaiting = ({ waiting_for }) => waiting_for.some(({ kind }) => kind === "event");
const waiting = async (world, workflow, order) =>
  world.reaches(await world.client.invoke(workflow, { order }), isWaiting);
const eventOf = async (world, run) => (await world.result(run)).result.receive.data[0];
const sendMany = ({ client }, count, orderOf) =>
  Promise.all(Array.from({ length: count }, (_, n) => client.events.send("paid", { order: orderOf(n) })));

test("a burst of events reaches the runs that wait, and is kept for those that have yet to", async () => {
  const world = await createWorld({ workflows: { w: awaiting(receive()) } });
  const worker = await world.worker();
  const early = await Promise.all([0, 600].map((n) => waiting(world, "w", `order ${n}`)));
  await worker.close();
  const sent = await sendMany(world, 1200, (n) => `order ${n}`);
  expect(sent.flatMap(({ run_ids }) => run_ids)).toEqual(early.map(({ run_id }) => run_id));

  await world.worker();
  for (const order of ["order 1", "order 1199"]) {
    expect(await eventOf(world, await world.client.invoke("w", { order }))).toMatchObject({ order });
  }
});

test("a new wait reads no kept event but its own", async () => {
  const redis = await startRedis("--appendonly no");
  const world = await createWorld({ workflows: { w: awaiting(receive()) } }, redis.url);
  await world.worker();
  await sendMany(world, 200, (n) => `order ${n}`);
  await world.run("w", { order: "order 0" });
  await until(async () => (await world.keys("q:events:event-*")).length === 0);

  await redis.admin.config("RESETSTAT");
  await world.run("w", { order: "order 199" });
  const calls = /cmdstat_xrange:calls=(\d+)/.exec(await redis.admin.info("commandstats"))[1];
  // One to see that no event is new, and one for the event itself.
  expect(Number(calls)).toBe(2);
});

test.each(["before", "after"])("an event that comes %s the waits goes to one of each workflow", async (when) => {
  const through = awaiting(invoke("payment", { input: { order: "${order}" } }));
  const [ship, invoice, payment] = Array(3).fill(awaiting(receive()));
  const world = await createWorld({ workflows: { ship, invoice, payment, pack: through, thank: through } });
  await world.worker();
  const send = (id) => world.client.events.send("paid", { order: "A" }, { id });
  if (when === "before") await send("first");
  const runs = [];
  for (const workflow of ["ship", "invoice", "pack", "thank"]) {
    runs.push(await (when === "before" ? world.run(workflow, { order: "A" }) : waiting(world, workflow, "A")));
  }
  const second = await waiting(world, "ship", "A");
  if (when === "after") expect((await send("first")).run_ids.sort()).toEqual(runs.map(({ run_id }) => run_id).sort());

  for (const run of runs) expect((await world.result(run)).status).toBe("completed");
  await send("second");
  expect((await eventOf(world, second)).event_id).toBe("second");
});

test("send says whether the event was delivered, kept or dropped", async () => {
  const world = await createWorld({ workflows: { w: awaiting(receive()) } });
  await world.worker();
  const { run_id } = await waiting(world, "w", "A");
  const send = (order, id) => world.client.events.send("paid", { order }, { id });
  expect(await send("A", "e1")).toMatchObject({ event_id: "e1", outcome: "delivered", run_ids: [run_id] });
  expect(await send("B", "e2")).toMatchObject({ outcome: "kept", run_ids: [] });
  expect(await send("B", "e2")).toMatchObject({ outcome: "duplicate" });
  expect((await world.cli("events", "send", "paid")).stdout).toContain("is kept for 24 hours");
});

test("past the cap, an event is refused unless a run waits for it", async () => {
  const redis = await startRedis("--appendonly no");
  const world = await createWorld({ workflows: { w: awaiting(receive()) } }, redis.url);
  await world.worker();
  const run = await waiting(world, "w", "A");
  const fill = "for n = 1, 999999 do redis.call('ZADD', KEYS[1], ARGV[1] + n, n) end";
  await redis.admin.eval(fill, 1, new Keys(world.namespace).undelivered("paid"), Date.now());
  const send = (order) => world.client.events.send("paid", { order }, { id: order });

  expect((await send("B")).outcome).toBe("kept");
  await expect(send("C")).rejects.toMatchObject({ code: "conflict", message: expect.stringContaining("1000000") });
  expect([(await send("B")).outcome, (await send("A")).run_ids]).toEqual(["duplicate", [run.run_id]]);
  await world.run("w", { order: "B" });
  expect((await send("C")).outcome).toBe("kept");
});

test.each([
  [42, { order: "${order}" }, { order: "42" }],
  ["42", { order: "${order}" }, { order: 42 }],
  [42, { "order.id": "${order}" }, { order: { id: 42 } }],
  [42, { "order.id": "${order}" }, { "order.id": 42 }],
])("a wait for order %j, correlated as %j, takes the event %j", async (order, correlate, data) => {
  const world = await createWorld({ workflows: { w: awaiting(receive({}, correlate)) } });
  await world.worker();
  const run = await waiting(world, "w", order);
  // One for this run, and one that is kept for the next.
  await Promise.all([data, data].map((each) => world.client.events.send("paid", each)));
  expect([(await world.result(run)).status, (await world.run("w", { order })).status]).toEqual(
    Array(2).fill("completed"),
  );
});

test("a wait that times out says what it waited for, and why it passed an event over", async () => {
  const members = { timeout: "2s", input: { accept_from: ["bank"] } };
  const world = await createWorld({ workflows: { w: awaiting(receive(members)) } });
  await world.worker();
  await world.client.events.send("paid", { order: "A" }, { as: "Bank" });
  expect((await world.run("w", { order: "A" })).error).toMatchObject({
    reason: "timeout",
    message: expect.stringMatching(/'paid' event with {"order":"A"}.*accept_from/),
  });
});

test("a heartbeat that has reached its wait is not kept", async () => {
  const wait = { event_type: "paid", liveness: { mode: "push", interval: "1h" } };
  const world = await createWorld({ workflows: { w: awaiting(receive({ wait, timeout: "1d" })) } });
  await world.worker();
  const { run_id } = await waiting(world, "w", "A");
  expect((await world.client.events.send("paid.heartbeat")).run_ids).toEqual([run_id]);
  expect(await world.redis.xlen(new Keys(world.namespace).events("paid.heartbeat"))).toBe(0);
});

test("a heartbeat that its wait refuses is kept, like any other event", async () => {
  const world = await createWorld({ workflows: { w: awaiting(receive({ input: { accept_from: ["bank"] } }, {})) } });
  await world.worker();
  await waiting(world, "w", "A");
  expect((await world.client.events.send("paid.heartbeat", {}, { as: "other" })).outcome).toBe("kept");
  expect(await world.redis.xlen(new Keys(world.namespace).events("paid.heartbeat"))).toBe(1);
});
