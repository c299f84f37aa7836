import { expect, test } from "vitest";
import { z } from "zod";
import { step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

test("steps run in order, and read inputs, defaults and earlier stores", async () => {
  const world = await createWorld({
    workflows: {
      w: {
        inputs: { id: { type: "string" }, unit: { type: "string", default: "EUR" } },
        steps: [
          step("find", { input: { id: "${id}" } }),
          step("tell", { input: { total: "${find.total}", text: "${find.total} ${unit}" } }),
        ],
      },
    },
  });
  world.outside.on("find", { total: 12 });
  await world.worker();

  const run = await world.run("w", { id: "A-1" });
  expect(run).toMatchObject({
    status: "completed",
    result: { find: { total: 12 } },
    steps_executed: ["find", "tell"],
    error: null,
  });
  expect(world.outside.requests.map(({ input }) => input)).toEqual([{ id: "A-1" }, { total: 12, text: "12 EUR" }]);
});

test("a skipped step is absent from the result, and the trace says why", async () => {
  const world = await createWorld({
    workflows: {
      w: [
        step("find"),
        step("a", { condition: "${find.total} == 0" }),
        step("b", { gates: [{ when: "${find.total} == 12", action: "skip", message: "Twelve is fine." }] }),
        step("c", { input: { a: "${a.anything}" } }),
      ],
    },
  });
  world.outside.on("find", { total: 12 });
  await world.worker();

  const run = await world.run("w");
  expect(Object.keys(run.result)).toEqual(["find", "c"]);
  expect(world.outside.all("c")[0].input).toEqual({ a: null });
  const skips = (await world.client.runs.trace(run.run_id)).filter(({ kind }) => kind === "step_skipped");
  expect(skips.map(({ step, detail }) => [step, detail.reason])).toEqual([
    ["a", "its condition is false: ${find.total} == 0"],
    ["b", "Twelve is fine."],
  ]);
});

test("a stop gate fails the run with its message", async () => {
  const world = await createWorld({
    workflows: { w: [step("a", { gates: [{ when: "true", action: "stop", message: "No." }] })] },
  });
  await world.worker();
  expect(await world.cli("run", "w", "--wait", "--json")).toMatchObject({
    code: 1,
    json: { status: "failed", error: { code: "R403", message: "No.", step: "a", reason: "gate" } },
  });
  expect(world.outside.log).toEqual([]);
});

test("a step is retried under one key until it works, but not when its handler says that is pointless", async () => {
  const world = await createWorld({
    workflows: { w: [step("a", { retry: { max: 5 } }), step("b", { retry: { max: 5 } })] },
  });
  world.outside.on("a", ({ attempt }) => (attempt < 3 ? Promise.reject(new Error("busy")) : {}));
  world.outside.fail("b", "no such order", { retry: false });
  await world.worker();

  expect((await world.run("w")).error).toMatchObject({ code: "R402", message: "no such order", step: "b" });
  expect(world.outside.log).toEqual(["a", "a", "a", "b"]);
  expect(new Set(world.outside.all("a").map(({ key }) => key)).size).toBe(1);
});

test("a timeout aborts the handler, and counts as a failed attempt", async () => {
  const world = await createWorld({ workflows: { w: [step("slow", { timeout: "1s", retry: { max: 1 } })] } });
  world.outside.hold("slow");
  await world.worker();

  expect((await world.run("w")).error).toMatchObject({ code: "R401", reason: "timeout" });
  await until(() => world.outside.all("slow").filter(({ hungUp }) => hungUp).length === 2);
});

test("a run times out even if no worker takes its step's queue", async () => {
  const world = await createWorld({
    workflows: { w: [step("far")] },
    capabilities: { far: { queue: "elsewhere", run: false } },
  });
  await world.worker();
  expect((await world.run("w", {}, { timeout: "500ms" })).error.code).toBe("R401");
  await until(async () => (await world.keys("q:*:run_*")).length === 0, "its job to be removed");
});

const refused = (text) => ({ suspension: { message: expect.stringContaining(text) } });

test.each([
  [{ at: new Date(0), gone: undefined }, { result: { make: { at: "1970-01-01T00:00:00.000Z" } } }],
  [undefined, { result: { make: {} } }],
  [{ items: [{ cents: 1n }] }, refused("output.items[0].cents is a BigInt, which JSON cannot hold")],
  [{ ratio: NaN }, refused("output.ratio is NaN, which JSON cannot hold")],
  [{ seen: new Map() }, refused("output.seen is a Map, which JSON cannot hold")],
  [{ cut: "\ud83d" }, refused("output.cut is text with half a surrogate pair")],
  [[1], { result: { make: [1] } }],
])("a handler that returns %o uses no retry", async (returned, expected) => {
  let runs = 0;
  const handlers = [{ id: "make", run: () => (runs++, returned) }];
  const world = await createWorld({ workflows: { w: [step("make", { retry: { max: 3 } })] }, handlers });
  await world.worker();
  expect(await world.run("w")).toMatchObject(expected);
  expect(runs).toBe(1);
});

test("input that a handler's schema refuses never reaches it", async () => {
  const seen = [];
  const handlers = [
    { id: "pay", mutation: true, input: z.object({ cents: z.int() }), run: (input) => void seen.push(input) },
  ];
  const world = await createWorld({
    workflows: { w: [step("find"), step("pay", { input: { cents: "${find.cents}" } })] },
    handlers,
  });
  world.outside.on("find", { cents: "12" });
  await world.worker();

  const run = await world.run("w");
  expect(run).toMatchObject({
    error: { reason: "invalid_input", message: expect.stringContaining("input.cents") },
    effects: [],
  });
  expect(seen).toEqual([]);
});
