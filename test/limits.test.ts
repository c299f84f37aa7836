// x-concurrency, and the fields that say when and how a person is asked.
import { expect, test } from "vitest";
import { deferred, gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const limited = (limits, steps = [step("work", { input: { of: "${of}" } })], more = {}) => ({
  inputs: ["of", "tag"],
  "x-concurrency": limits,
  steps,
  ...more,
});
const waitsForSlot = ({ waiting_for }) => waiting_for.some(({ kind }) => kind === "place");

test("a run waits for its key's slot without a worker, first come first served, and delays no other key", async () => {
  const steps = [step("work", { input: { tag: "${tag}" } })];
  const world = await createWorld({ workflows: { w: limited([{ limit: 2 }, { limit: 1, key: "${of}" }], steps) } });
  const release = world.outside.hold("work");
  await Promise.all([world.worker({ concurrency: 1 }), world.worker({ concurrency: 1 })]);
  const runs = [await world.client.invoke("w", { of: "a", tag: "a0" })];
  await world.outside.arrival("work");
  for (const tag of ["a1", "a2", "a3"]) {
    runs.push(await world.client.invoke("w", { of: "a", tag }));
    expect(await world.reaches(runs.at(-1), waitsForSlot)).toMatchObject({
      status: "waiting",
      waiting_for: [{ limit: 1, key: "a" }],
    });
  }
  runs.push(await world.client.invoke("w", { of: "b", tag: "b" }));
  await world.outside.arrival("work", 2);
  runs.push(await world.client.invoke("w", { of: "c", tag: "c" }));
  await world.reaches(runs.at(-1), ({ waiting_for: [slot] }) => slot?.limit === 2 && slot.key === null);

  await world.client.runs.cancel(runs[2].run_id);
  release({});
  await Promise.all(runs.map((run) => run.result()));
  expect(world.outside.requests.map(({ input }) => input.tag).filter((tag) => tag[0] === "a")).toEqual([
    "a0",
    "a1",
    "a3",
  ]);
  await until(async () => (await world.keys()).filter((key) => /^(line|holders)/.test(key)).length === 0);
});

test("nested and top-level runs share the slots, which are held until a rollback has ended, though a worker dies", async () => {
  const inner = limited([{ limit: 1 }], [step("work"), step("check")], { "x-on-fail": "rollback" });
  const world = await createWorld({ workflows: { inner, outer: [invoke("inner")] }, capabilities: { work: UNDOABLE } });
  world.outside.fail("check");
  const release = world.outside.hold("undo work");
  const doomed = await world.workerProcess();
  const first = await world.client.invoke("outer");
  await world.outside.arrival("undo work");
  const second = await world.client.invoke("inner");
  await world.reaches(second, waitsForSlot);
  await doomed.kill();
  release({});
  await world.worker();

  await Promise.all([first.result(), second.result()]);
  expect(world.outside.log).toEqual(["work", "check", "undo work", "undo work", "work", "check", "undo work"]);
});

test("a run that would wait for a slot that it holds itself fails clearly", async () => {
  const both = ["one", "two"].map((store_as) => invoke("inner", { store_as, parallel_group: "g" }));
  const again = step("invoke", { input: { workflow: "${of}" } });
  const world = await createWorld({
    workflows: { w: both, inner: limited([{ limit: 1 }], [deferred("pay")]), self: limited([{ limit: 1 }], [again]) },
  });
  await world.worker();
  expect((await world.run("w")).error.message).toContain("a deferred part of this same run holds");
  expect((await world.run("self", { of: "self" })).error.message).toContain("already on the call path");
});

test("deferred parts of one run share a workflow while it has slots for them all", async () => {
  const both = ["one", "two"].map((store_as) => invoke("inner", { store_as, parallel_group: "g" }));
  const world = await createWorld({ workflows: { w: both, inner: limited([{ limit: 2 }], [deferred("pay")]) } });
  await world.worker();
  const run = await world.client.invoke("w");
  await world.reaches(run, ({ status, approvals }) => status === "deferred" && approvals.length === 2);
  for (const { approval_id } of await world.client.approvals.list())
    await world.client.approvals.approve(approval_id, { as: "dana" });
  expect((await run.result()).status).toBe("completed");
});

test("items that would wait for a slot that their own caller holds fail clearly", async () => {
  const items = invoke("inner", { "x-for-each": { items: [1], as: "of" }, parallel_group: "g" });
  const w = [invoke("inner", { store_as: "first", parallel_group: "g" }), items];
  const world = await createWorld({ workflows: { w, inner: limited([{ limit: 1 }], [deferred("pay")]) } });
  await world.worker();
  expect((await (await world.client.invoke("w")).result()).error.message).toContain(
    "a deferred part of this same run holds",
  );
});

test.each([
  ["a nested run of an item", [invoke("inner")]],
  ["an item of an item", [invoke("inner", { "x-for-each": { items: [1], as: "of" } })]],
])("%s fails clearly too", async (_, steps) => {
  const w = [
    invoke("inner", { store_as: "first" }),
    invoke("middle", { "x-for-each": { items: [1], as: "n" }, after_deferral: "run" }),
  ];
  const world = await createWorld({
    workflows: { w, middle: { inputs: ["n"], steps }, inner: limited([{ limit: 1 }], [deferred("pay")]) },
  });
  await world.worker();
  expect((await (await world.client.invoke("w")).result()).error.message).toContain(
    "a deferred part of this same run holds",
  );
});

test.each([gated, deferred])(
  "an item that waits for a parked item's slot lets that one have its slot in the list (%o)",
  async (gate) => {
    const world = await createWorld({
      workflows: {
        w: [invoke("item", { "x-for-each": { items: [0, 1], as: "n", concurrency: 1 } })],
        item: { inputs: ["n"], steps: [invoke("inner")] },
        inner: limited([{ limit: 1 }], [gate("pay")]),
      },
    });
    await world.worker();
    const run = await world.run("w");
    expect(run.waiting_for).toMatchObject([{ parked: 1, limited: 1 }]);
    await world.approve();
    await world.approve();
    expect((await world.result(run)).status).toBe("completed");
    expect(world.outside.log).toEqual(["pay", "pay"]);
  },
);

test("a run whose undo has failed keeps its slot until a person resolves it", async () => {
  const w = limited([{ limit: 1 }], [step("work"), step("check")], { "x-on-fail": "rollback" });
  const world = await createWorld({ workflows: { w }, capabilities: { work: UNDOABLE } });
  for (const name of ["check", "undo work"]) world.outside.fail(name);
  await world.worker();
  const first = await world.run("w");
  world.outside.on("check", {});
  const second = await world.client.invoke("w");
  await world.reaches(second, waitsForSlot);
  expect(await world.redis.llen(`${world.prefix}:${(await world.keys("line:*"))[0]}`)).toBe(2);
  await world.client.rollbacks.resolve(first.effects[0].rollback_id, { note: "Put back by hand." });
  expect((await second.result()).status).toBe("completed");
});

test.each([
  [100, "completed"],
  [101, "waiting"],
  [null, "waiting"],
  ["5", "waiting"],
])("x-approve-unless with the amount %j leaves the run %s, and a waiver is audited", async (amount, status) => {
  const world = await createWorld({
    workflows: { w: [step("draft"), gated("pay", { "x-approve-unless": "${draft.amount} <= 100" })] },
  });
  world.outside.on("draft", { amount });
  await world.worker();
  expect((await world.run("w")).status).toBe(status);
  const types = [];
  for await (const { type } of world.client.audit.export()) types.push(type);
  expect(types).toEqual([status === "completed" ? "approval.waived" : "approval.requested"]);
});

test.each([gated, deferred])("with x-on-reject: skip, a rejection skips the step (%o)", async (gate) => {
  const world = await createWorld({
    workflows: { w: [gate("pay", { "x-on-reject": "skip" }), step("tell", { input: { paid: "${pay}" } })] },
  });
  await world.worker();
  const run = await world.run("w");
  await world.reject();
  expect(await world.result(run)).toMatchObject({ status: "completed", steps_executed: ["tell"] });
  expect(world.outside.requests).toMatchObject([{ name: "tell", input: { paid: null } }]);
});

test("x-check-inputs checks values at enqueue and at invoke", async () => {
  const inputs = {
    cents: { type: "integer", minimum: 1, required: true },
    memo: { type: "string|object" },
    rest: { type: "any" },
  };
  const world = await createWorld({
    workflows: { pay: { inputs, steps: [], "x-check-inputs": true }, w: [invoke("pay", { input: { cents: 0 } })] },
  });
  await world.worker();
  expect((await world.run("pay", { cents: 5, memo: null, rest: [1] })).status).toBe("completed");
  await expect(world.client.invoke("pay", { cents: "5" })).rejects.toThrow("input/cents must be integer");
  await expect(world.client.invoke("pay", { cents: 5, memo: 7 })).rejects.toThrow("input/memo");
  expect((await world.run("w")).error).toMatchObject({
    code: "R402",
    message: expect.stringContaining("input/cents must be >= 1"),
  });
});

test.each([
  [{ w: [step("a", { "x-for-each": { items: [1], as: "n" } })] }, "belongs on an invoke step"],
  [
    { w: [invoke("i", { "x-for-each": { items: "text", as: "n" } })], i: { inputs: ["n"], steps: [] } },
    "must be a list",
  ],
  [
    { w: [invoke("i", { "x-for-each": { items: [1], as: "m" } })], i: { inputs: ["n"], steps: [] } },
    'has no input "m"',
  ],
  [
    { w: [invoke("i", { "x-for-each": { items: [1], as: "n", concurency: 1 } })], i: { inputs: ["n"], steps: [] } },
    'Did you mean "concurrency"',
  ],
  [{ w: limited([{ limit: 0 }]) }, "S303"],
  [{ w: limited({ limit: 1 }) }, "S303"],
  [{ w: limited([{ limit: 3 }, { limit: 1 }]) }, "counts the same runs"],
  [{ w: limited([{ limit: 1, key: "${work.id}" }]) }, "is not an input"],
  [{ w: limited([{ limit: 1, key: "of" }]) }, "the same for every run"],
  [{ w: [step("a", { "x-approve-unless": "true" })] }, "does not require approval"],
  [{ w: [gated("a", { "x-approve-unless": "${b} < 1" })] }, "B202"],
])("a worker refuses %j", async (workflows, text) => {
  await expect((await createWorld({ workflows })).worker()).rejects.toThrow(text);
});
