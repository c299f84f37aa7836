import { expect, test } from "vitest";
import { invoke, step } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const chain = (depth) => {
  const levels = Array.from({ length: depth }, (_, level) => [
    `level${level + 1}`,
    [step("look"), ...(level + 1 < depth ? [invoke(`level${level + 2}`)] : [])],
  ]);
  return Object.fromEntries(levels);
};

test("a nested run has its own stores, and returns those of the steps that ran", async () => {
  const world = await createWorld({
    workflows: {
      outer: [
        step("look", { input: { at: "outer" } }),
        invoke("inner", { input: { at: "inner" } }),
        step("use", { input: { got: "${inner.result.look.at}" } }),
      ],
      inner: {
        inputs: ["at"],
        steps: [step("look", { input: { at: "${at}" } }), step("never", { condition: "false" })],
      },
    },
  });
  world.outside.on("look", ({ input }) => input);
  await world.worker();

  const { result } = await world.run("outer");
  expect(result.look).toEqual({ at: "outer" });
  expect(result.inner).toEqual({
    result: { look: { at: "inner" } },
    steps_executed: ["look"],
    duration: expect.stringMatching(/^\d+ms$/),
    evidence_anchors: [],
  });
  expect(world.outside.all("use")[0].input).toEqual({ got: "inner" });
});

test("a nested failure is R402, and keeps its cause", async () => {
  const world = await createWorld({
    workflows: { outer: [invoke("inner")], inner: [step("slow", { timeout: "50ms" })] },
  });
  world.outside.hold("slow");
  await world.worker();

  expect((await world.run("outer")).error).toMatchObject({
    code: "R402",
    message: "invoked workflow 'inner' failed with R401: it did not finish before its timeout",
    step: "inner",
    reason: "timeout",
    cause: { code: "R401", workflow: "inner", step: "slow" },
  });
});

test.each([
  [{ workflow: "inner", input: { order: "A", extra: 1 } }, "workflow 'inner' declares no input 'extra'"],
  [{ workflow: "inner", input: {} }, "workflow 'inner' needs the input 'order'"],
  [{ workflow: "inner", input: 7 }, "is not an object"],
  [{ workflow: "iner", input: {} }, "did you mean 'inner'?"],
  [{ workflow: "outer", input: {} }, "already on the call path"],
])("the call %j is refused with R402, and not retried", async (call, message) => {
  const bindings = { workflow: "${pick.workflow}", input: "${pick.input}" };
  const world = await createWorld({
    workflows: {
      outer: [step("pick"), step("invoke", { input: bindings, retry: { max: 2 } })],
      inner: { inputs: { order: { type: "string", required: true } }, steps: [step("look")] },
    },
  });
  world.outside.on("pick", call);
  await world.worker();

  const run = await world.run("outer");
  expect(run.error).toMatchObject({ code: "R402", message: expect.stringContaining(message) });
  expect((await world.client.runs.trace(run.run_id)).map(({ kind }) => kind)).not.toContain("retry");
  expect(world.outside.log).toEqual(["pick"]);
});

test("workflows nested four deep do not deadlock a worker with one slot", async () => {
  const world = await createWorld({ workflows: chain(4) });
  await world.workerProcess("--concurrency", "1");
  const runs = await Promise.all([1, 2, 3, 4, 5].map(() => world.run("level1")));
  for (const run of runs) expect(run.result.level2.result.level3.result.level4.steps_executed).toEqual(["look"]);
  expect(world.outside.log).toHaveLength(20);
});

test("a fifth level is refused", async () => {
  const world = await createWorld({ workflows: chain(5) });
  await world.worker();
  expect((await world.run("level1")).error.message).toContain("workflows nest at most 4 deep");
  expect(world.outside.log).toHaveLength(4);
});
