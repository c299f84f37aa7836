// Inline steps that change nothing are stored together.
import { expect, test } from "vitest";
import { step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld, QUICK } from "./support/world.js";

async function setUp(steps, does = {}) {
  const log = [];
  const logged = (id, flags) => ({
    id,
    ...flags,
    run: (input, ctx) => (log.push(ctx.step), does[ctx.step]?.(input, ctx) ?? input),
  });
  const handlers = [logged("cheap", { inline: true }), logged("pay", { inline: true, mutation: true }), logged("job")];
  const world = await createWorld({ workflows: { w: steps }, handlers });
  await world.worker();
  return { world, log };
}

const cheap = (store_as, input?) => step("cheap", { store_as, input });

test("each runs once, also where the change has to be made anew for a cell that was not at hand", async () => {
  const steps = [
    cheap("big"),
    step("job"),
    cheap("a"),
    cheap("b"),
    cheap("c"),
    cheap("d", { n: "${big.n}" }),
    cheap("e"),
  ];
  const { world, log } = await setUp(steps, { big: () => ({ n: 7, text: "x".repeat(100_000) }) });
  expect((await world.run("w")).result.d).toEqual({ n: 7 });
  expect(log).toEqual(["big", "job", "a", "b", "c", "d", "e"]);
});

test("all before an effect is stored before it starts, and its result before the next step does", async () => {
  const stored = {};
  const look = async (_, { runId, step }) => void (stored[step] = (await world.client.runs.show(runId)).steps_executed);
  const { world } = await setUp([cheap("a"), cheap("b"), step("pay"), cheap("c")], { pay: look, c: look });
  await world.run("w");
  expect(stored).toEqual({ pay: ["a", "b"], c: ["a", "b", "pay"] });
});

test("a step that waits is stored as running meanwhile, can be cancelled, and loses none of the progress before it", async () => {
  let signal;
  const does = {
    a: (_, { progress }) => void progress("half"),
    c: (_, ctx) => (({ signal } = ctx), new Promise(() => {})),
  };
  const { world, log } = await setUp([cheap("a"), cheap("b"), cheap("c"), cheap("d")], does);
  const run = await world.client.invoke("w");
  await world.reaches(run, ({ steps_executed }) => steps_executed.includes("b"));
  await world.client.runs.cancel(run.run_id);
  await until(() => signal.aborted, "the step to be stopped");
  expect([(await run.result()).status, log]).toEqual(["cancelled", ["a", "b", "c"]]);
  expect(await world.client.runs.trace(run.run_id)).toContainEqual(
    expect.objectContaining({ step: "a", detail: { progress: "half" } }),
  );
});

test("a step that was started for a commit which is then overtaken is stopped", async () => {
  let signal;
  const does = {
    // Behind the worker's back, so that it learns of this only from its commit.
    async a(_, { runId }) {
      const key = `${world.prefix}:run:${runId}`;
      await world.reaches({ run_id: runId }, ({ status }) => status === "running");
      const head = JSON.parse(await world.redis.hget(key, "head"));
      await world.redis.hset(key, "rev", "other", "head", JSON.stringify({ ...head, deadline: 1 }));
    },
    b: (_, ctx) => (({ signal } = ctx), new Promise(() => {})),
  };
  const { world } = await setUp([cheap("a"), cheap("b")], does);
  expect((await world.run("w")).error.reason).toBe("timeout");
  expect(signal.aborted).toBe(true);
});

test("a step that blocks the event loop ends its group", async () => {
  let hasTurned = false;
  const block = () => {
    setImmediate(() => (hasTurned = true));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
  };
  const { world } = await setUp([cheap("a"), cheap("b")], { a: block, b: () => ({ hasTurned }) });
  expect((await world.run("w")).result.b).toEqual({ hasTurned: true });
});

test("once a worker has been lost, a run stores each step, and so finds the one that kills its workers", async () => {
  const world = await createWorld({ workflows: { w: [step("job"), cheap("a"), cheap("b"), cheap("fatal")] } });
  world.write(
    "workers/handlers.mjs",
    `import { appendFileSync } from "node:fs";
    function run(_, { step }) {
      appendFileSync("log", step + " ");
      return step === "fatal" ? process.kill(process.pid, "SIGKILL") : {};
    }
    export default [{ id: "job", run }, { id: "cheap", inline: true, run }];`,
  );
  await world.client.invoke("w");
  for (let lost = 0; lost < 3; lost++) {
    const worker = world.spawn("worker", ...QUICK);
    await until(() => worker.ended, "the worker to die");
  }
  // The second worker may have had to run a and b again, but the third has not.
  expect(world.read("log")).toMatch(/^job a b fatal .*fatal fatal$/);
});
