// What is deleted, when, and on whose say.
import { expect, test } from "vitest";
import { startRedis } from "./support/servers.js";
import { gated, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const project = { workflows: { w: [step("pay")], asking: [gated("pay")] } };
const isGone = (world, { run_id }) =>
  until(async () => (await world.keys(`run:${run_id}`)).length === 0, "retention to pass");

test("a worker's short retention takes neither the runs that others have closed, nor their notices", async () => {
  const world = await createWorld(project);
  const first = await world.worker();
  const kept = await world.run("w");
  await first.close();

  await world.worker({ retention: "1ms" });
  await isGone(world, await world.client.invoke("w"));
  expect((await world.client.runs.show(kept.run_id)).status).toBe("completed");
  expect(JSON.stringify(await world.redis.xrange(`${world.prefix}:feed`, "-", "+"))).toContain(kept.run_id);
});

test("a run that a person closes gets its retention from a worker", async () => {
  const world = await createWorld(project);
  await world.worker({ retention: "1ms" });
  const run = await world.run("asking");
  await world.reject();
  await isGone(world, run);
  expect(await world.keys("closed")).toEqual([]);
});

test("a run that a person closes gets the longest retention, whichever worker notices it", async () => {
  const world = await createWorld(project);
  const first = await world.worker();
  const { run_id } = await world.run("asking");
  await first.close();
  await world.client.runs.cancel(run_id);

  await world.worker({ retention: "1ms" });
  await isGone(world, await world.client.invoke("w"));
  expect(await world.keys("closed")).toEqual([]);
  expect((await world.client.runs.show(run_id)).status).toBe("cancelled");
});

test("a caller's id stays taken for a day, however short the retention", async () => {
  const world = await createWorld(project);
  await world.worker({ retention: "1ms" });
  const send = () => world.client.invoke("w", {}, { id: "once" });
  const run = await send();
  await isGone(world, run);

  expect(await send()).toMatchObject({ run_id: run.run_id, created: false });
  const [reservation] = await world.keys("id:*");
  expect(await world.redis.ttl(`${world.prefix}:${reservation}`)).toBeGreaterThan(86_000);
});

test.each([
  ["worker", "--retention", "7"],
  ["run", "w", "--dedupe-for", "30"],
])("invoq %s refuses to guess the unit of how long something is kept", async (...args) => {
  const world = await createWorld(project);
  expect(await world.cli(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining("with its unit") });
});

test.each(["goes on", "starts"])("a full Redis frees itself under a worker that %s", async (worker) => {
  const { admin, url } = await startRedis("--appendonly no");
  const handlers = [{ id: "fetch", run: () => ({ text: "x".repeat(1_000_000) }) }];
  const world = await createWorld({ workflows: { w: [step("fetch")], small: [step("look")] }, handlers }, url);
  const first = await world.worker();
  for (let n = 0; n < 12; n++) await world.run("w");
  if (worker === "starts") await first.close();
  // As if their week were nearly over.
  const expiring = `${world.prefix}:expiring`;
  const scores = (await admin.zrange(expiring, 0, -1)).flatMap((run) => [0, run]);
  const used = Number(/used_memory:(\d+)/.exec(await admin.info("memory"))[1]);
  await admin
    .multi()
    .zadd(expiring, ...scores)
    .config("SET", "maxmemory", used - 6_000_000)
    .exec();

  if (worker === "starts") await until(() => world.worker().catch(() => null));
  const run = await until(() => world.client.invoke("small").catch(() => null), "Redis to take a run");
  expect((await run.result()).status).toBe("completed");
});
