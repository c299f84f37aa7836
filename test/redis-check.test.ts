// What a worker demands of Redis before it takes any work.
import { expect, onTestFinished, test } from "vitest";
import { startLocalRedis } from "../src/local-redis/index.js";
import { recordLog } from "./support/log.js";
import { step } from "./support/steps.js";
import { createWorld } from "./support/world.js";

async function worldOn(settings) {
  const redis = await startLocalRedis({ args: settings.split(" ") });
  onTestFinished(() => redis.stop());
  return createWorld({ workflows: { w: [step("work")] } }, redis.url);
}

const checksIn = (lines) => lines.flatMap(({ check }) => check ?? []);

test("a worker refuses a Redis that may evict, before it writes anything, unless it is told otherwise", async () => {
  const world = await worldOn("--maxmemory-policy volatile-lru");
  await expect(world.worker()).rejects.toMatchObject({
    code: "incompatible",
    message: expect.stringMatching(/volatile-lru.*noeviction.*--allow-eviction/),
  });
  expect(await world.keys()).toEqual([]);

  const worker = await world.workerProcess("--allow-eviction");
  expect(worker.stderr).toContain('"check":"eviction"');
  expect(await world.run("w")).toMatchObject({ status: "completed" });
});

test.each([
  ["is durable", "--appendonly yes", []],
  ["keeps no log", "--appendonly no", ["persistence"]],
  ["bars CONFIG", "--appendonly no --user default on nopass ~* &* +@all -config", ["persistence"]],
  ["bars INFO and CONFIG", "--user default on nopass ~* &* +@all -info -config", ["settings"]],
])("a worker runs on a Redis that %s, and warns of what it must", async (_, settings, warnings) => {
  const world = await worldOn(settings);
  const { logger, lines } = recordLog("warn");
  await world.worker({ logger });
  expect(await world.run("w")).toMatchObject({ status: "completed" });
  expect(checksIn(lines)).toEqual(warnings);
});
