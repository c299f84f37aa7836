// A worker that lives keeps its effects, whatever Redis or the handler beside them does.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { startRedis } from "./support/servers.js";
import { step, UNDOABLE } from "./support/steps.js";
import { passes, until } from "./support/until.js";
import { createWorld } from "./support/world.js";

test.each([
  ["an effect", { pay: UNDOABLE }, {}],
  ["an inline effect", { pay: { ...UNDOABLE, inline: true } }, {}],
  ["an effect that ends meanwhile, within its timeout,", { pay: UNDOABLE }, { timeout: "3s" }],
])("%s outlasts a Redis that is silent for several leases", async (_, capabilities, timing) => {
  const redis = await startRedis();
  const world = await createWorld({ workflows: { w: [step("pay", timing), step("tell")] }, capabilities }, redis.url);
  const release = world.outside.hold("pay");
  await Promise.all([1, 2].map(() => world.worker({ lockDuration: "1500ms" })));
  const run = await world.client.invoke("w");
  await world.outside.arrival("pay");

  process.kill(redis.pid, "SIGSTOP");
  if (timing.timeout) release({});
  await passes(Date.now() + 5500);
  process.kill(redis.pid, "SIGCONT");
  await passes(Date.now() + 2000);
  release({});
  expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["pay", "tell"]]);
});

test("the wait for a silent Redis to record an effect is no part of its timeout", async () => {
  const redis = await startRedis();
  async function run(_, ctx) {
    process.kill(redis.pid, "SIGSTOP");
    setTimeout(() => process.kill(redis.pid, "SIGCONT"), 3000);
    await ctx.recordEffect({});
  }
  const world = await createWorld(
    { workflows: { w: [step("pay", { timeout: "2s" })] }, handlers: [{ id: "pay", mutation: true, run }] },
    redis.url,
  );
  await world.worker();
  expect((await world.run("w")).status).toBe("completed");
});

/** Real workers, with a handler `bug` beside the effect `pay`. */
async function withBug(body, { flags = "", bug = {}, pay = {}, lease = "2s" } = {}) {
  const world = await createWorld({
    workflows: { w: [step("pay", pay), step("tell")], buggy: [step("bug", bug)] },
    capabilities: { pay: UNDOABLE },
  });
  world.write("workers/remote.mjs", readFileSync(`${world.dir}/workers/handlers.mjs`));
  world.write(
    "workers/handlers.mjs",
    `import remote from "./remote.mjs";
import { setTimeout as sleep } from "node:timers/promises";
const outside = ${JSON.stringify(world.outside.url)};
const say = (name) => fetch(outside + "/" + name, { method: "POST" });
process.on("SIGUSR2", () => { throw new Error("From nowhere."); });
const bug = { id: "bug", ${flags} async run(_, ctx) { await say("bug"); ${body} } };
export default [...remote.filter(({ id }) => id !== "bug"), bug];`,
  );
  const release = world.outside.hold("pay");
  const worker = await world.workerProcess("--lock-duration", lease);
  const healthy = await world.client.invoke("w");
  await world.outside.arrival("pay");
  const finishes = async () => {
    release({});
    expect([(await healthy.result()).status, world.outside.all("pay").length]).toEqual(["completed", 1]);
  };
  return { world, worker, release, finishes };
}

test("a handler that blocks the event loop for several leases costs nobody their step", async () => {
  const { world, finishes } = await withBug("Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 13_000);", {
    pay: { timeout: "12s" },
    // The watchdog has to load its modules within a lease, also on a busy machine.
    lease: "4s",
  });
  const run = await world.client.invoke("buggy");
  await world.outside.arrival("bug");
  await world.worker({ lockDuration: "4s" });
  expect([(await run.result()).status, world.outside.all("bug").length]).toEqual(["completed", 1]);
  await finishes();
});

test.each([
  ["a rejection", 'Promise.reject(new Error("Oops."));'],
  ["an exception", 'setTimeout(() => { throw new Error("Oops."); });'],
])("%s that a handler leaves uncaught fails its own step, which is undone, and no other", async (_, slip) => {
  const flags = 'mutation: true, compensate: () => say("undo bug"),';
  const { world, worker, finishes } = await withBug(`${slip} await sleep(60_000, null, ctx);`, { flags });
  const { error, rollback_status } = await world.run("buggy");
  expect([error.reason, error.message, rollback_status]).toEqual([
    "handler_error",
    "it left an error uncaught: Oops.",
    "completed",
  ]);
  await finishes();
  expect([worker.ended, worker.stderr.includes("step left an error uncaught")]).toEqual([false, true]);
});

test.each([
  ["its signal's listener", 'ctx.signal.onabort = () => { throw new Error("Oops."); }; await sleep(500);', "timeout"],
  [
    "a socket that another step may share",
    `const { connect } = await import("node:net");
    await new Promise((resolve) => connect(new URL(outside).port, "127.0.0.1", () => { resolve(); throw new Error("Oops."); }));`,
    undefined,
  ],
])("an exception in %s is logged, and the worker goes on", async (_, body, reason) => {
  const { world, worker, finishes } = await withBug(body, { bug: { timeout: reason ? "400ms" : "1m" } });
  expect((await world.run("buggy")).error?.reason).toBe(reason);
  await until(() => worker.stderr.includes('"error":"Oops."'));
  await finishes();
  const logged = worker.stderr
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).msg);
  expect(logged.filter((message) => message.includes("uncaught"))).toEqual(["step left an error uncaught"]);
});

test("one that comes after its step has ended is logged, and fails nothing", async () => {
  const { world, worker, finishes } = await withBug('Promise.reject(new Error("Oops."));');
  expect((await world.run("buggy")).status).toBe("completed");
  await until(() => worker.stderr.includes('"error":"Oops."'));
  await finishes();
  expect(worker.ended).toBe(false);
});

test("after an exception from outside any step, the worker lets its effects finish and then ends", async () => {
  const { world, worker, release, finishes } = await withBug("");
  worker.signal("SIGUSR2");
  await until(() => worker.stderr.includes("From nowhere."));
  expect(worker.ended).toBe(false);
  release({});
  expect(await worker.exited).toBe(1);
  await world.worker();
  await finishes();
});

test.each([
  ["is delivered again", {}],
  ["is retried", { flags: "mutation: true, compensate() {},", bug: { retry: { max: 3 } } }],
])("a step that has killed two workers, and %s, waits for the effects beside it", async (_, options) => {
  const { world, worker, finishes } = await withBug("process.exit(9);", options);
  await finishes();
  await world.client.invoke("buggy");
  await worker.exited;
  await (
    await world.workerProcess()
  ).exited;

  const release = world.outside.hold("pay");
  const healthy = await world.client.invoke("w");
  const third = await world.workerProcess();
  await world.outside.arrival("pay", 2);
  await until(async () => (await world.client.doctor()).some(({ check }) => check === "crashes"));
  expect([third.ended, world.outside.all("bug").length]).toEqual([false, 2]);
  release({});
  expect(await third.exited).toBe(9);
  expect((await world.client.runs.show(healthy.run_id)).effects).toMatchObject([{ status: "stands" }]);
});
