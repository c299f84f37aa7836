// Workflows and capabilities share the workers.
import { expect, test } from "vitest";
import { kitOf } from "./support/kit.js";
import { invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const many = (world, count, workflow, options = {}) =>
  world.client.invokeMany(Array.from({ length: count }, () => ({ workflow, ...options })));
const isRanked = (world, queue, count) =>
  until(async () => {
    const scores = await world.redis.zrange(`${world.prefix}:q:${queue}:prioritized`, 0, -1, "WITHSCORES");
    return (
      scores.length === 2 * count && scores.every((score, at) => at % 2 === 0 || Math.floor(score / 2 ** 32) % 2 === 1)
    );
  }, `${count} jobs to be ranked`);

/** One slot, which stays taken until `go`. */
async function behindGate(workflows, capabilities = {}) {
  const world = await createWorld({ workflows: { gate: [step("hold")], ...workflows }, capabilities });
  const release = world.outside.hold("hold");
  await world.worker({ concurrency: 1 });
  await world.client.invoke("gate");
  await world.outside.arrival("hold");
  const go = async (count) => (
    release({}),
    await until(() => world.outside.log.length > count),
    world.outside.log.slice(1, count + 1)
  );
  return { world, go };
}

test.each([
  ["steps", {}],
  ["runs", { hold: { inline: true }, a: { inline: true }, b: { inline: true } }],
])("among waiting %s, workflows take turns, and each keeps its own order", async (queue, capabilities) => {
  const of = (name) => ({ inputs: ["n"], steps: [step(name, { input: { n: "${n}" } })] });
  const { world, go } = await behindGate({ a: of("a"), b: of("b") }, capabilities);
  for (let n = 0; n < 30; n++) await world.client.invoke("a", { n });
  await isRanked(world, queue, 30);
  await many(world, 3, "b");
  await isRanked(world, queue, 33);

  expect((await go(33)).lastIndexOf("b")).toBeLessThan(8);
  expect(world.outside.all("a").map(({ input }) => input.n)).toEqual([...Array(30).keys()]);
});

test("a higher priority goes first, in nested runs and items too, from the library and the command line", async () => {
  const each = invoke("item", { "x-for-each": { items: [1], as: "n" } });
  const workflows = {
    low: [step("low")],
    normal: [step("normal")],
    nested: [invoke("inner")],
    inner: [step("nested")],
    list: [each],
  };
  const { world, go } = await behindGate({ ...workflows, item: { inputs: ["n"], steps: [step("item")] } });
  await many(world, 2, "low", { priority: "low" });
  await many(world, 2, "normal");
  await world.client.invoke("nested", {}, { priority: "high" });
  await isRanked(world, "steps", 5);
  expect((await world.cli("run", "list", "--priority", "high", "--json")).json.priority).toBe("high");
  await isRanked(world, "steps", 6);
  expect(await go(6)).toEqual(["nested", "item", "normal", "normal", "low", "low"]);
  await expect(world.client.invoke("low", {}, { priority: "urgent" })).rejects.toThrow("priority");
});

test.each([false, true])(
  "a capability that hangs leaves slots for the others, and doctor names it (inline: %s)",
  async (inline) => {
    const world = await createWorld({
      workflows: { stuck: [step("hang")], fine: [step("look")] },
      capabilities: { hang: { inline } },
    });
    const release = world.outside.hold("hang");
    await world.worker({ concurrency: 10 });
    const stuck = await many(world, 40, "stuck");
    await world.outside.arrival("hang", 9);

    const fine = await Promise.all((await many(world, 20, "fine")).map(({ value }) => value.result()));
    expect(new Set(fine.map(({ status }) => status))).toEqual(new Set(["completed"]));
    await until(async () =>
      (await world.client.doctor()).some(({ message }) => message.startsWith("'hang' holds 9 of the 10 slots")),
    );
    release({});
    await Promise.all(stuck.map(({ value }) => value.result()));
    expect(world.outside.all("hang")).toHaveLength(40);
  },
);

test("the only capability of a queue gets every slot", async () => {
  const world = await createWorld({ workflows: { w: [step("hang")] } });
  world.outside.hold("hang");
  await world.worker({ concurrency: 10 });
  await many(world, 12, "w");
  expect(await world.outside.arrival("hang", 10)).toBeDefined();
});

test.each([{}, { mutation: true, inline: true }])(
  "a handler's concurrency holds across workers (%o)",
  async (flags) => {
    const world = await createWorld({
      workflows: { w: [step("slow")] },
      capabilities: { slow: { concurrency: 2, ...flags } },
    });
    const release = world.outside.hold("slow");
    await Promise.all([world.worker(), world.worker()]);
    const runs = (await many(world, 6, "w")).map(({ value }) => value);
    await until(
      async () => (await world.redis.zcard(`${world.prefix}:${(await world.keys("limit:*:line"))[0]}`)) === 4,
    );
    await world.outside.arrival("slow", 2);
    expect(world.outside.log).toHaveLength(2);

    const started = world.outside.all("slow").map(({ runId }) => runId);
    await world.client.runs.cancel(runs.find(({ run_id }) => !started.includes(run_id)).run_id);
    release({});
    await Promise.all(runs.map((run) => run.result()));
    expect([world.outside.log.length, await world.keys("limit:*")]).toEqual([5, []]);
  },
);

test("a handler's rate limit holds, and the wait for it is no part of a timeout", async () => {
  const starts = [];
  const handlers = [{ id: "mail", rateLimit: { max: 2, per: "1m" }, run: () => void starts.push(seconds()) }];
  const { result, seconds } = await kitOf({ workflows: { w: [step("mail", { timeout: "1s" })] }, handlers });
  await Promise.all([1, 2, 3, 4, 5].map(() => result()));
  expect(starts).toEqual([0, 0, 60, 60, 120]);
});
