// A client that has waited once hears of its later runs on one channel.
import { expect, test } from "vitest";
import { startRedis } from "./support/servers.js";
import { gated, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

async function listening(url?) {
  const world = await createWorld({ workflows: { w: [step("look")], gated: [gated("pay")] } }, url);
  await world.worker();
  await world.run("w");
  await until(async () => (await world.redis.pubsub("CHANNELS", `${world.prefix}:replies:*`)).length === 1);
  return world;
}

test("a wait that begins after the run has ended, or has been erased, says so", async () => {
  const { client } = await listening();
  const run = await client.invoke("w");
  await (await client.runs.handle(run.run_id)).result();
  expect((await run.result()).status).toBe("completed");
  await client.runs.erase(run.run_id, { as: "dana" });
  await expect(run.result()).rejects.toMatchObject({ code: "not_found" });
});

test("a run is heard when it parks, and again when it ends", async () => {
  const world = await listening();
  const run = await world.client.invoke("gated");
  const result = run.result();
  expect([(await run.settled()).parked, (await run.settled()).parked]).toEqual([true, true]);
  await world.approve();
  expect((await result).status).toBe("completed");
});

test("a result that is too large to be announced is read", async () => {
  const world = await listening();
  const text = Buffer.from(crypto.getRandomValues(new Uint8Array(20_000))).toString("hex");
  world.outside.on("look", { text });
  expect((await world.run("w")).result).toEqual({ look: { text } });
});

test("an announcement that is lost with its connection loses no result", async () => {
  const redis = await startRedis();
  const world = await listening(redis.url);
  const run = await world.client.invoke("gated");
  const result = run.result();
  await run.settled();
  await redis.admin.acl("SETUSER", "default", "-subscribe");
  await redis.admin.client("KILL", "TYPE", "pubsub");
  await world.client.runs.cancel(run.run_id);
  await redis.admin.acl("SETUSER", "default", "+subscribe");
  await redis.admin.client("KILL", "TYPE", "normal");
  expect((await result).status).toBe("cancelled");
});

test("closing the client ends the wait", async () => {
  const { client } = await listening();
  const result = (await client.invoke("gated")).result();
  await Promise.all([expect(result).rejects.toMatchObject({ code: "unavailable" }), client.close()]);
});
