// Workers that differ, and come and go.
import { expect, test } from "vitest";
import { z } from "zod";
import { gated, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const OLD = { workflows: { w: [gated("look")] }, capabilities: { look: {}, tell: {} } };
const NEW = { ...OLD, workflows: { w: [step("look"), step("tell")] } };

const currentOf = async (world) => (await world.client.workflows())[0].catalog_version;

test("workers with different handlers share a run through their queues", async () => {
  const world = await createWorld({ workflows: { w: [step("look"), step("render"), step("tell")] } });
  const serving = (own) => (id) => ({
    id,
    queue: id === "render" ? "gpu" : "default",
    ...((id === "render") === (own === "gpu") && { run: () => ({ by: own }) }),
  });
  const ids = ["look", "render", "tell"];
  const workers = await Promise.all(
    ["default", "gpu"].map((queue) => world.worker({ queues: [queue], handlers: ids.map(serving(queue)) })),
  );

  expect(workers[0].version).toBe(workers[1].version);
  expect((await world.run("w")).result).toEqual({
    look: { by: "default" },
    render: { by: "gpu" },
    tell: { by: "default" },
  });
});

test("in a rolling deploy either worker runs either version, and only publish goes back", async () => {
  const world = await createWorld(OLD);
  const old = await world.worker();
  const early = await world.run("w");

  world.define(NEW);
  const fresh = await world.worker();
  expect(await world.run("w")).toMatchObject({ catalog_version: fresh.version, steps_executed: ["look", "tell"] });
  await old.close();
  await world.approve();
  expect(await world.result(early)).toMatchObject({ catalog_version: old.version, steps_executed: ["look"] });

  world.define(OLD);
  await world.worker();
  await fresh.close();
  expect(await world.run("w")).toMatchObject({ catalog_version: fresh.version, steps_executed: ["look", "tell"] });

  expect((await world.cli("publish", "--json")).json).toMatchObject({ version: old.version, replaced: fresh.version });
  expect(await currentOf(world)).toBe(old.version);
});

test("a call to an agent that only newer workers have waits for one of them", async () => {
  const world = await createWorld({ ...OLD, agents: { first: {} } });
  await world.worker();
  world.define({ ...OLD, agents: { first: {}, second: {} } });
  await (await world.worker()).close();
  const call = await world.client.invokeAgent("second", "Act.");
  await world.reaches(call, ({ waiting_for }) => waiting_for[0]?.reason?.includes("agent 'second'"));

  await world.worker();
  expect((await call.result()).status).toBe("success");
});

test("an undo waits for a worker that has its compensate, uses up no attempt, and fails in the end", async () => {
  const paying = {
    workflows: { w: { "x-on-fail": "rollback", steps: [step("pay"), gated("look")] } },
    capabilities: { pay: UNDOABLE },
  };
  const world = await createWorld(paying);
  const able = await world.worker();
  const [patient, forlorn] = await Promise.all([world.run("w"), world.run("w")]);
  await able.close();
  world.define(OLD);
  await world.worker();
  for (const run of [patient, forlorn]) {
    await world.client.runs.cancel(run.run_id);
    await world.reaches(run, ({ waiting_for }) => waiting_for[0]?.reason?.includes("compensate for 'pay'"));
  }

  // BullMQ's count of the job's deliveries.
  const [job] = await world.keys(`q:rollbacks:${forlorn.run_id}-t[0-9]`);
  await world.redis.hset(`${world.prefix}:${job}`, "ats", 600);
  expect((await world.result(forlorn)).rollback_status).toBe("failed");
  world.define(paying);
  await world.worker();
  expect((await world.result(patient)).effects).toMatchObject([{ status: "undone", attempts: [{ error: null }] }]);
});

test("behind a backlog, runs that have begun are finished before more are begun", async () => {
  const order = [];
  const world = await createWorld({
    workflows: { w: [step("look"), step("tell")] },
    handlers: ["look", "tell"].map((id) => ({ id, run: () => void order.push(id) })),
  });
  const steps = world.queue("steps");
  await steps.pause();
  await world.worker({ concurrency: 1 });
  const runs = await world.client.invokeMany(Array(10).fill({ workflow: "w" }));
  await until(async () => (await steps.count()) === 10);
  await steps.resume();
  await Promise.all(runs.map(({ value }) => value.result()));
  // A run that takes over a second gives up its time slice, so not all need be in pairs.
  expect(order.indexOf("tell")).toBeLessThan(order.lastIndexOf("look"));
});

test("a queue that the steps of another feed is served in order", async () => {
  const order = [];
  const world = await createWorld({
    workflows: { w: { inputs: ["n"], steps: [step("look"), step("render", { input: { n: "${n}" } })] } },
    handlers: [{ id: "render", queue: "gpu", run: ({ n }) => void order.push(n) }],
  });
  await world.worker();
  const runs = [];
  for (const n of [1, 2, 3]) {
    runs.push(await world.client.invoke("w", { n }));
    await until(async () => (await world.queue("steps.gpu").count()) === n);
  }
  await world.worker({ queues: ["gpu"], concurrency: 1 });
  await Promise.all(runs.map((run) => run.result()));
  expect(order).toEqual([1, 2, 3]);
});

test("retention deletes a catalog version once no run can be on it, and it stays an old one", async () => {
  const world = await createWorld(OLD);
  const old = await world.worker();
  const parked = await world.run("w");
  await old.close();
  const isStored = async () => (await world.keys(`catalog:${old.version}`)).length > 0;

  world.define(NEW);
  const fresh = await world.worker({ retention: "50ms" });
  await world.client.invoke("w");
  await until(async () => (await world.client.runs.list()).length === 1, "retention to pass");
  expect(await isStored()).toBe(true);

  await world.approve();
  await until(async () => !(await isStored()));
  await expect(world.client.runs.show(parked.run_id)).rejects.toMatchObject({ code: "not_found" });
  expect(await world.keys(`catalog:${fresh.version}`)).toHaveLength(1);

  world.define(OLD);
  await world.worker();
  expect(await currentOf(world)).toBe(fresh.version);
});

test("a worker of another application stops, rather than replace the catalog of the first", async () => {
  const world = await createWorld(OLD);
  const first = await world.worker();
  world.define({ workflows: { unrelated: [step("look")] } });
  await expect(world.worker()).rejects.toThrow(/shares no workflow.*--namespace.*invoq publish/);
  expect(await currentOf(world)).toBe(first.version);

  expect((await world.cli("publish")).code).toBe(0);
  expect((await world.worker()).version).toBe(await currentOf(world));
});

test("an undo whose input a deploy no longer takes waits for the next deploy, and uses up no attempt", async () => {
  const world = await createWorld({
    workflows: { w: { "x-on-fail": "rollback", steps: [step("pay"), gated("look")] } },
  });
  const undone = [];
  const deploy = (input) => {
    const pay = { id: "pay", input, rollbackRetry: { max: 1 }, run: () => ({}), compensate: () => undone.push("pay") };
    return world.worker({ handlers: [pay, { id: "look", run: () => ({}) }] });
  };
  const first = await deploy(z.object({}));
  const run = await world.run("w");
  await first.close();

  world.define({ workflows: { w: [step("look")] } });
  const bad = await deploy(z.object({ currency: z.string() }));
  await world.client.runs.cancel(run.run_id);
  await world.reaches(run, ({ waiting_for }) => waiting_for[0]?.reason?.includes("input.currency"));
  await bad.close();

  await deploy(z.object({ currency: z.string().default("EUR") }));
  expect(await world.result(run)).toMatchObject({ status: "cancelled", rollback_status: "completed" });
  expect(undone).toEqual(["pay"]);
  expect(await world.client.inbox.list()).toEqual([]);
});
