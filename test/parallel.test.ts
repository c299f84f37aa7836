import { describe, expect, test } from "vitest";
import { deferred, gated, invoke, step } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const group = { parallel_group: "g" };

test("members run at once on different workers, nested runs among them, and the join waits for all", async () => {
  const world = await createWorld({
    workflows: { w: [step("a", group), invoke("inner", group), step("join")], inner: [step("b")] },
  });
  const [releaseA, releaseB] = [world.outside.hold("a"), world.outside.hold("b")];
  await Promise.all([1, 2].map(() => world.workerProcess("--concurrency", "1")));
  const run = await world.client.invoke("w");

  const [a, b] = await Promise.all([world.outside.arrival("a"), world.outside.arrival("b")]);
  expect(a.pid).not.toBe(b.pid);
  releaseB({});
  await world.reaches(run, ({ result }) => result.inner);
  expect(world.outside.log).not.toContain("join");
  releaseA({});
  expect((await run.result()).steps_executed).toEqual(["a", "inner", "join"]);
});

test("forty members that finish together on two workers are each stored once", async () => {
  const names = Array.from({ length: 40 }, (_, n) => `m${n}`);
  const world = await createWorld({ workflows: { w: names.map((store_as) => step("work", { store_as, ...group })) } });
  const release = world.outside.hold("work");
  await Promise.all([world.worker({ concurrency: 20 }), world.worker({ concurrency: 20 })]);
  const run = await world.client.invoke("w");
  await world.outside.arrival("work", 40);
  release({});

  expect((await run.result()).steps_executed).toEqual(names);
  expect(world.outside.log).toHaveLength(40);
});

test("with maxParallel 1, members run in list order", async () => {
  const world = await createWorld({ workflows: { w: ["a", "b", "c"].map((name) => step(name, group)) } });
  const release = world.outside.hold("a");
  await world.worker({ maxParallel: 1 });
  const run = await world.client.invoke("w");
  await world.outside.arrival("a");
  expect((await world.client.runs.trace(run.run_id)).filter(({ kind }) => kind === "step_started")).toHaveLength(1);
  release({});
  await run.result();
  expect(world.outside.log).toEqual(["a", "b", "c"]);
});

describe.each([gated, deferred])("three gated steps in one group (%o)", (gate) => {
  const workflows = { w: [...["a", "b", "c"].map((name) => gate(name, group)), step("join")] };
  const capabilities = { join: { mutation: true } };

  test("each decision reaches its own step in every order, and the join never starts early", async () => {
    const world = await createWorld({ workflows, capabilities });
    await world.worker();
    for (const order of ["abc", "acb", "bac", "bca", "cab", "cba"]) {
      world.outside.requests = [];
      const run = await world.run("w");
      expect(new Set((await world.client.approvals.list()).map(({ approval_id }) => approval_id)).size).toBe(3);
      for (const name of order) {
        await world.approve(name);
        await world.settled(run);
      }
      expect(world.outside.log).toEqual([...order, "join"]);
    }
  });

  test("a rejection ends the run, and withdraws the open item", async () => {
    const world = await createWorld({ workflows, capabilities });
    await world.relay();
    const run = await world.run("w");
    await world.approve("c");
    await world.settled(run);
    await world.reject("a");

    const { status, approvals } = await world.result(run);
    expect([status, ...approvals.map(({ status }) => status)]).toEqual(["failed", "rejected", "withdrawn", "approved"]);
    expect(await world.client.approvals.list()).toEqual([]);
    expect(world.outside.log).toEqual(["c"]);
  });
});
