// What a step sends to Redis. Counts belong here, and times in the benchmark.
import { expect, test, vi } from "vitest";
import { startRedis } from "./support/servers.js";
import { invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const LARGE = 2 ** 20;
const run = ({ bytes = 90 }) => ({ text: "x".repeat(bytes) });
const handlers = [
  { id: "job", run },
  { id: "effect", mutation: true, run },
  { id: "inline", inline: true, run },
  { id: "inline-effect", inline: true, mutation: true, run },
];
const stepsOf = (id, count) => Array.from({ length: count }, (_, n) => step(id, { store_as: `s${n}` }));

/** What is sent about one run, for each of its steps, or else of `count` items. The write of a large output itself is left out. */
async function trafficOf(steps, count = steps.length) {
  const redis = await startRedis("--appendonly no");
  const world = await createWorld(
    { workflows: { w: steps, item: { inputs: { item: {} }, steps: stepsOf("job", 1) } }, handlers },
    redis.url,
  );
  await world.worker();
  const monitor = await redis.admin.monitor();
  const sent = [];
  let ended = false;
  monitor.on("monitor", (_, args, source) => {
    const text = args.join(" ");
    ended ||= /"type":"run.ended"[^}]*"workflow":"w"/.test(text);
    // A script's text is sent once for each connection.
    if (source !== "lua" && text.includes("run_"))
      sent.push(args[0] === "eval" ? text.length - args[1].length : text.length);
  });
  await world.client.invoke("w");
  await until(() => ended);
  monitor.disconnect();
  const bytes = sent.filter((size) => size < LARGE).reduce((sum, size) => sum + size);
  return { requests: sent.length / count, bytes: bytes / count };
}

test.each([
  ["job", 1, 2200],
  ["effect", 1, 2800],
  ["inline", 0, 700],
  ["inline-effect", 1, 2200],
])("a step of kind %s takes %i requests, and under %i bytes, however long its run", async (id, requests, bytes) => {
  const traffic = await trafficOf(stepsOf(id, 300));
  // The rest is for the run itself, and for the time slice that it gives up once a second.
  expect(Math.round(traffic.requests)).toBe(requests);
  expect(traffic.bytes).toBeLessThan(bytes);
});

test("a step neither reads nor sends a large earlier output", async () => {
  const after = (bytes) => trafficOf([step("job", { input: { bytes } }), ...stepsOf("job", 100)]);
  const [small, large] = [await after(90), await after(LARGE)];
  expect([Math.round(large.requests), Math.round(large.bytes / small.bytes)]).toEqual([1, 1]);
});

test("an item of a list takes under 8 requests, also where many end at once", async () => {
  const each = { items: Array(200).fill(0), as: "item", concurrency: 50 };
  expect((await trafficOf([invoke("item", { "x-for-each": each })], 200)).requests).toBeLessThan(8);
});

test("waits for results share one connection, and once a client has waited, cost it no request", async () => {
  const redis = await startRedis();
  const world = await createWorld({ workflows: { w: stepsOf("job", 1) }, handlers }, redis.url);
  const start = async () =>
    (await world.client.invokeMany(Array(200).fill({ workflow: "w" }))).map(({ value }) => value.result());
  const subscribers = async () => (await redis.admin.client("LIST", "TYPE", "pubsub")).trim().split("\n");
  const early = await start();
  await until(async () => (await subscribers()).join().includes("sub=201"));
  expect(await subscribers()).toHaveLength(1);
  const first = await world.worker();
  await Promise.all(early);
  await first.close();

  const requests = vi.spyOn(world.client.store.connection.redis, "sendCommand");
  const late = await start();
  // One asks which catalog is current.
  expect(requests).toHaveBeenCalledTimes(2);
  await world.worker();
  const results = await Promise.all(late);
  expect(new Set(results.map(({ status }) => status))).toEqual(new Set(["completed"]));
  expect(requests).toHaveBeenCalledTimes(2);
  expect(results.at(-1)).toEqual(await world.client.runs.show(results.at(-1).run_id));
});
