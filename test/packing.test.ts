// A closed run is stored in one compressed field.
import { expect, onTestFinished, test } from "vitest";
import { update } from "../src/operations/runs/update.js";
import { view } from "../src/operations/runs/view.js";
import { effects } from "../src/run/rollback/effects.js";
import { RedisStore } from "../src/store/redis/store.js";
import { gated, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const output = { text: 'tab\t, line\n, \u2028, "quote" and 😀' };

test.each([
  ["one worker has seen all of it", step("look")],
  ["it has been parked", gated("look")],
])("a run is whole once packed, if %s, and can still be rolled back", async (_, last) => {
  const world = await createWorld({
    workflows: { w: [step("pay", { input: { n: 1 } }), last] },
    capabilities: { pay: UNDOABLE },
  });
  world.outside.on("pay", output);
  await world.worker();
  const { run_id, parked } = await world.run("w");
  if (parked) await world.approve();
  const run = await world.result({ run_id });
  const fields = await world.redis.hkeys(`${world.prefix}:run:${run_id}`);
  expect(fields.sort()).toEqual([...(parked ? ["approval:0"] : []), "head", "input:0", "packed", "rev"]);
  expect([run.result.pay, (await world.client.runs.steps(run_id))[0]]).toMatchObject([
    output,
    { input: { n: 1 }, output },
  ]);
  const before = await world.client.runs.trace(run_id);
  expect([before[0].kind, before.at(-1).kind]).toEqual(["run_started", "run_closed"]);

  expect((await world.client.runs.rollback(run_id)).effects).toMatchObject([{ status: "undone" }]);
  expect(world.outside.all("undo pay")).toMatchObject([{ output }]);
  const after = await world.client.runs.trace(run_id);
  expect([after.slice(0, before.length), after.length > before.length]).toEqual([before, true]);
});

test("a cell that is deleted after the packing stays deleted", async () => {
  const world = await createWorld({ workflows: { w: [step("pay")] }, capabilities: { pay: UNDOABLE } });
  await world.worker();
  const { run_id } = await world.run("w");
  const store = new RedisStore(world.connection, "producer");
  onTestFinished(() => store.close());
  const stored = async () => effects.all((await view(store, run_id)).cells);
  expect(await stored()).toHaveLength(1);
  await update(store, run_id, ({ cells }) => effects.delete(cells, 0));
  expect(await stored()).toEqual([]);
});

test("a large run is left as it is", async () => {
  const world = await createWorld({ workflows: { w: [step("look")] } });
  world.outside.on("look", { text: "x".repeat(100_000) });
  await world.worker();
  const { run_id } = await world.run("w");
  expect(await world.redis.hkeys(`${world.prefix}:run:${run_id}`)).not.toContain("packed");
});

test("an idle worker sends Redis nothing about a parked run, which needs none of its jobs to go on", async () => {
  const world = await createWorld({ workflows: { w: [gated("pay"), step("look")] } });
  await world.worker();
  const run = await world.run("w");
  expect(await world.redis.zcard(`${world.prefix}:open`)).toBe(0);
  await until(async () => (await world.queue("runs").getWaitingChildrenCount()) === 1, "the run's job to sleep");
  await world.redis.del(
    await world.redis.keys(`${world.prefix}:q:*${run.run_id}*`),
    `${world.prefix}:q:approvals:delayed`,
    `${world.prefix}:q:runs:waiting-children`,
  );
  await world.approve();
  expect([(await world.result(run)).status, world.outside.log]).toEqual(["completed", ["pay", "look"]]);
});
