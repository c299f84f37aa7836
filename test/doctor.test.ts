// `doctor` names the true cause.
import { expect, test } from "vitest";
import { startRedis } from "./support/servers.js";
import { step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const project = { workflows: { w: [step("look")] } };

async function errorsIn({ client }) {
  const errors = (await client.doctor()).filter(({ severity }) => severity === "error");
  return errors.map(({ message }) => message);
}

test("a full Redis is named, and its workers still count as alive", async () => {
  const redis = await startRedis();
  const world = await createWorld(project, redis.url);
  await world.worker();
  const used = Number(/used_memory:(\d+)/.exec(await redis.admin.info("memory"))[1]);
  await redis.admin.setrange("ballast", 40 * used, "x");
  const now = Number(/used_memory:(\d+)/.exec(await redis.admin.info("memory"))[1]);
  await redis.admin.config("SET", "maxmemory", Math.round(now * 1.05));
  expect(await world.client.doctor()).toContainEqual(expect.objectContaining({ check: "memory", severity: "warning" }));

  await redis.admin.del(`${world.prefix}:workers`);
  await redis.admin.config("SET", "maxmemory", used);
  expect(await errorsIn(world)).toEqual([expect.stringContaining("Redis is full")]);
  await until(async () => (await world.client.workers()).length === 1, "a heartbeat", 20_000);
  expect(await world.cli("doctor")).toMatchObject({ code: 1, stdout: expect.stringContaining("1 running") });
  await redis.admin.config("SET", "maxmemory", 0);
});

test("a Redis that refuses writes for another reason is named, in place of the workers that cannot report", async () => {
  const redis = await startRedis();
  const world = await createWorld(project, redis.url);
  await world.client.invoke("w");
  await redis.admin.config("SET", "min-replicas-to-write", 1);
  expect(await errorsIn(world)).toEqual([expect.stringContaining("NOREPLICAS")]);
});

test("a queue that has been paused or limited in BullMQ is named", async () => {
  const world = await createWorld({ ...project, capabilities: { look: { queue: "gpu" } } });
  await world.worker({ queues: ["default", "gpu"] });
  const [steps, runs] = [world.queue("steps.gpu"), world.queue("runs")];
  await Promise.all([steps.pause(), runs.setGlobalConcurrency(1), runs.setGlobalRateLimit(5, 1000)]);
  const aboutQueues = async () => (await world.client.overview()).findings.filter(({ check }) => check === "queues");
  expect((await aboutQueues()).map(({ severity, message }) => `${severity}: ${message}`)).toEqual([
    "warning: the BullMQ queue 'runs' is limited to 1 jobs at once",
    "warning: the BullMQ queue 'runs' is limited to 5 jobs in 1000 ms",
    "error: the BullMQ queue 'steps.gpu' is paused, so no worker takes its jobs",
  ]);

  await Promise.all([steps.resume(), runs.removeGlobalConcurrency(), runs.removeGlobalRateLimit()]);
  expect(await aboutQueues()).toEqual([]);
});

test("what is too many to name is counted, and a critical alert is an error until it is acknowledged", async () => {
  const world = await createWorld({
    workflows: { w: { "x-on-fail": "rollback", steps: [step("pay"), step("check")] } },
    capabilities: { pay: { ...UNDOABLE, rollbackRetry: { max: 0 } } },
  });
  for (const name of ["check", "undo pay"]) world.outside.fail(name);
  await world.worker();
  await Promise.all(Array.from({ length: 23 }, () => world.run("w")));

  const errors = await errorsIn(world);
  expect(errors.slice(19)).toEqual([
    "the rollback of 'pay' has failed",
    "3 more rollbacks need attention too",
    expect.stringMatching(/^23 critical alerts are open/),
  ]);
  await world.client.inbox.ackAll();
  expect(await errorsIn(world)).toEqual(errors.slice(0, -1));
});

test("a user who may only read gets the findings too", async () => {
  const { admin, url } = await startRedis();
  await admin.call("ACL", "SETUSER", "reader", "on", ">secret", "~*", "&*", "+@all", "-@write");
  const world = await createWorld({ workflows: { w: [step("look")] } }, url);
  await world.worker();
  world.env.REDIS_URL = url.replace("://", "://reader:secret@");
  expect(await world.cli("doctor")).toMatchObject({ code: 0, stderr: "" });
});
