// A worker's health port: probes and metrics.
import { expect, onTestFinished, test } from "vitest";
import { startLocalRedis } from "../src/local-redis/index.js";
import { gated, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

async function get(url, path) {
  const response = await fetch(url + path);
  return [response.status, (await response.text()).trim()];
}

/** By series, without the label that all of them have. */
async function scrape({ healthUrl }) {
  const [, text] = await get(healthUrl, "/metrics");
  const lines = text.replaceAll(/,?invoq_namespace="[^"]*"/g, "").replaceAll("{,", "{");
  const samples = lines.replaceAll("{}", "").matchAll(/^(invoq_\S+) (\S+)$/gm);
  return Object.fromEntries([...samples].map(([, series, value]) => [series, Number(value)]));
}

test("metrics count outcomes, durations, approvals, failed rollbacks and a queue that no worker takes", async () => {
  const world = await createWorld({
    workflows: {
      ask: [gated("sign")],
      render: [step("draw")],
      broken: { steps: [step("pay"), step("ship")], "x-on-fail": "rollback" },
    },
    capabilities: { pay: UNDOABLE, draw: { queue: "gpu" } },
  });
  world.outside.fail("ship");
  world.outside.fail("undo pay");
  const worker = await world.worker({ healthPort: 0 });
  expect(await scrape(worker)).toMatchObject({ invoq_approvals_pending: 0, 'invoq_rollbacks{status="failed"}': 0 });

  await world.client.invokeMany(["ask", "render", "render", "broken"].map((workflow) => ({ workflow })));
  await world.client.invokeAgent("nobody", "Do it.");
  const age = 'invoq_queue_oldest_waiting_seconds{queue="steps.gpu"}';
  const depth = 'invoq_queue_jobs{queue="steps.gpu",state="waiting"}';
  await expect
    .poll(() => scrape(worker), { timeout: 20_000 })
    .toMatchObject({
      invoq_redis_up: 1,
      invoq_approvals_pending: 1,
      'invoq_rollbacks{status="failed"}': 1,
      'invoq_steps_total{kind="handler",name="pay",outcome="success"}': 1,
      'invoq_steps_total{kind="handler",name="ship",outcome="failure"}': 1,
      'invoq_steps_total{kind="undo",name="pay",outcome="failure"}': 2,
      'invoq_steps_total{kind="agent",name="(unknown)",outcome="failure"}': 1,
      'invoq_step_duration_seconds_count{kind="handler",name="pay"}': 1,
      [depth]: 2,
      [age]: expect.toSatisfy((seconds) => seconds > 0),
    });

  await world.worker({ queues: ["gpu"] });
  await expect
    .poll(() => scrape(worker), { timeout: 20_000 })
    .toMatchObject({ [depth]: 0, [age]: 0, 'invoq_runs{status="completed"}': 2 });
});

test("without Redis a worker is alive but not ready, and its metrics say so, until Redis is back", async () => {
  const redis = await startLocalRedis();
  onTestFinished(() => redis.stop());
  const world = await createWorld({ workflows: { w: [] } }, redis.url);
  const worker = await world.worker({ healthPort: 0 });
  expect(await get(worker.healthUrl, "/readyz")).toEqual([200, "ready"]);

  await redis.stop();
  expect(await get(worker.healthUrl, "/readyz")).toEqual([503, "Redis does not answer"]);
  expect(await get(worker.healthUrl, "/livez")).toEqual([200, "alive"]);
  expect(await scrape(worker)).toEqual({ invoq_redis_up: 0 });

  const again = await startLocalRedis({ port: redis.port });
  onTestFinished(() => again.stop());
  await until(async () => (await get(worker.healthUrl, "/readyz"))[0] === 200);
  expect(await scrape(worker)).toMatchObject({ invoq_redis_up: 1 });
  await worker.close();
  await expect(fetch(worker.healthUrl)).rejects.toThrow();
});

test("--health-port listens on loopback, and a worker that finishes its last effect is alive but not ready", async () => {
  const world = await createWorld({ workflows: { w: [step("pay")] }, capabilities: { pay: UNDOABLE } });
  const release = world.outside.hold("pay");
  const worker = await world.workerProcess("--health-port", "0");
  const [, url] = /"health":"(http:\/\/127\.0\.0\.1:\d+)"/.exec(worker.stderr);
  await world.client.invoke("w");
  await world.outside.arrival("pay");

  worker.signal("SIGTERM");
  await until(async () => (await get(url, "/readyz")).join() === "503,stopping");
  expect(await get(url, "/livez")).toEqual([200, "alive"]);
  release({});
  expect(await worker.exited).toBe(0);
});

test("a taken port or an empty host stops a worker before it writes anything", async () => {
  const world = await createWorld({ workflows: { w: [] } });
  const healthPort = Number(new URL(world.outside.url).port);
  await expect(world.worker({ healthPort })).rejects.toThrow(/cannot listen.*--health-port/);
  await expect(world.worker({ healthPort: 0, healthHost: "" })).rejects.toThrow(/healthHost: must not be empty/);
  expect(await world.keys()).toEqual([]);
});
