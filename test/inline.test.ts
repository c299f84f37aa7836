// Steps that run inside the job that reached them keep every promise.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { repair } from "../src/operations/jobs/repair.js";
import { RedisStore } from "../src/store/redis/store.js";
import { startProxy } from "./support/proxy.js";
import { gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld, QUICK } from "./support/world.js";

const INLINE = { inline: true };
const capabilities = { look: INLINE, check: INLINE, pay: { ...UNDOABLE, ...INLINE } };

/** The names of the step jobs that were ever added. */
async function stepJobs(world, queue = "steps") {
  const events = await world.redis.xrange(`${world.prefix}:q:${queue}:events`, "-", "+");
  return events.flatMap(([, fields]) => (fields[1] === "added" ? fields[fields.indexOf("name") + 1] : []));
}

test("inline steps have no job, whether the run's job reached them or a step's, and leave the same trace", async () => {
  const workflows = { w: [step("look"), invoke("inner"), step("tell"), step("check")], inner: [step("pay")] };
  const [inline, plain] = await Promise.all(
    [capabilities, { pay: UNDOABLE }].map(async (capabilities) => {
      const world = await createWorld({ workflows, capabilities });
      await world.worker();
      const run = await world.run("w");
      await until(async () => (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
      const trace = (await world.client.runs.trace(run.run_id)).map(({ kind, path, step }) => [kind, path, step]);
      return { jobs: await stepJobs(world), seen: [run.status, run.effects.length, world.outside.log, trace] };
    }),
  );
  expect([inline.jobs, plain.jobs]).toEqual([["tell"], ["look", "pay", "tell", "check"]]);
  expect(inline.seen).toEqual(plain.seen);
});

test("an inline step is retried, times out, and is undone", async () => {
  const steps = [step("pay"), step("look", { retry: { max: 1 } }), step("check", { timeout: "500ms" })];
  const world = await createWorld({ workflows: { w: { "x-on-fail": "rollback", steps } }, capabilities });
  world.outside.on("look", ({ attempt }) => (attempt === 1 ? Promise.reject(new Error("Not yet.")) : {}));
  world.outside.hold("check");
  await world.worker();

  expect(await world.run("w")).toMatchObject({ error: { code: "R401", step: "check" }, rollback_status: "completed" });
  expect(world.outside.log.filter((name) => name !== "check")).toEqual(["pay", "look", "look", "undo pay"]);
  await until(() => world.outside.all("check").every(({ hungUp }) => hungUp));
});

test("a cancellation aborts the inline effect in flight, undoes it, and starts nothing more", async () => {
  const world = await createWorld({ workflows: { w: [step("look"), step("pay"), step("check")] }, capabilities });
  world.outside.hold("pay");
  await world.worker();
  const run = await world.client.invoke("w");
  const request = await world.outside.arrival("pay");
  await world.client.runs.cancel(run.run_id);

  expect([(await run.result()).status, world.outside.log]).toEqual(["cancelled", ["look", "pay", "undo pay"]]);
  await until(() => request.hungUp);
});

test("a gated inline step waits for its approval", async () => {
  const world = await createWorld({ workflows: { w: [step("look"), gated("pay"), step("check")] }, capabilities });
  await world.worker();
  const run = await world.run("w");
  expect([run.parked, world.outside.log]).toEqual([true, ["look"]]);
  await world.approve();
  expect([(await world.result(run)).status, world.outside.log]).toEqual(["completed", ["look", "pay", "check"]]);
});

test("inline members of a parallel group still run at once", async () => {
  const together = { parallel_group: "g" };
  const world = await createWorld({
    workflows: { w: [step("look", together), step("check", together)] },
    capabilities,
  });
  const releases = ["look", "check"].map((name) => world.outside.hold(name));
  await world.worker();
  const run = await world.client.invoke("w");
  await Promise.all(["look", "check"].map((name) => world.outside.arrival(name)));
  for (const release of releases) release({});
  expect((await run.result()).status).toBe("completed");
});

test("an inline step on a queue that this worker does not take gets a job there", async () => {
  const world = await createWorld({
    workflows: { w: [step("look"), step("render")] },
    capabilities: { look: { queue: "default", ...INLINE }, render: { queue: "gpu", ...INLINE } },
  });
  await world.worker();
  const run = await world.client.invoke("w");
  await until(async () => (await stepJobs(world, "steps.gpu")).length === 1);
  expect(world.outside.log).toEqual(["look"]);
  await world.worker({ queues: ["gpu"] });
  expect((await run.result()).status).toBe("completed");
});

test.each([
  ["the run's job", "pay", [], ["pay", "undo pay"]],
  ["a step's job", "pay", [step("tell")], ["tell", "pay", "undo pay"]],
  ["the run's job", "look", [], ["look", "look"]],
])(
  "when the worker is killed while %s runs '%s' inline, an effect is undone and any other step run again",
  async (_, name, before, log) => {
    const world = await createWorld({ workflows: { w: [...before, step(name)] }, capabilities });
    world.outside.hold(name);
    const doomed = await world.workerProcess(...QUICK);
    const run = await world.client.invoke("w");
    await world.outside.arrival(name);
    await doomed.kill();
    world.outside.on(name, {});
    await world.worker({ lockDuration: "2s" });

    expect([(await run.result()).error?.reason, world.outside.log]).toEqual([
      name === "pay" ? "outcome_unknown" : undefined,
      log,
    ]);
  },
);

test("the sweep leaves a slow inline effect alone while its worker lives", async () => {
  const world = await createWorld({ workflows: { w: [step("pay")] }, capabilities });
  const release = world.outside.hold("pay");
  await world.worker();
  const run = await world.client.invoke("w");
  await world.outside.arrival("pay");
  const open = `${world.prefix}:open`;
  for (let visit = 0; visit < 2; visit++) {
    await world.redis.zadd(open, 0, run.run_id);
    await until(async () => Number(await world.redis.zscore(open, run.run_id)) > 0, "the sweep");
  }
  release({});
  expect([(await run.result()).status, await stepJobs(world)]).toEqual(["completed", []]);
});

test("a sweep that lags behind a run gives no later inline step a job", async () => {
  const world = await createWorld({
    workflows: { w: [step("first"), step("look"), step("second"), step("pay")] },
    capabilities,
  });
  const [finishSecond, finishPay] = ["second", "pay"].map((name) => world.outside.hold(name));
  await world.worker({ concurrency: 1 });
  const run = await world.client.invoke("w");
  await world.outside.arrival("second");
  const store = new RedisStore(world.connection, "producer");
  onTestFinished(() => store.close());
  const commit = store.commit.bind(store);
  store.commit = async (change) => {
    store.commit = commit;
    finishSecond({});
    await world.outside.arrival("pay");
    return commit(change);
  };
  await repair(store, run.run_id);
  expect(await stepJobs(world)).not.toContain("pay");
  finishPay({});
  expect((await run.result()).status).toBe("completed");
});

test("the commit that ends one inline step and claims the next counts once, though its reply is lost", async () => {
  const world = await createWorld({ workflows: { w: [step("look"), step("pay"), step("check")] }, capabilities });
  const proxy = await startProxy(world.redisUrl);
  await world.worker({ redis: proxy.url });
  const cut = proxy.cut("after", /"claim":"/);
  const [run] = await Promise.all([world.run("w"), cut]);
  expect([run.status, world.outside.log]).toEqual(["completed", ["look", "pay", "check"]]);
});

test("a worker that stops hands the rest of an inline stretch on", async () => {
  const world = await createWorld({ workflows: { w: [step("pay"), step("check")] }, capabilities });
  const release = world.outside.hold("pay");
  const worker = await world.worker({ grace: "20s" });
  const run = await world.client.invoke("w");
  await world.outside.arrival("pay");
  const closed = worker.close();
  release({});
  await closed;
  expect(world.outside.log).toEqual(["pay"]);

  await world.worker();
  expect([(await run.result()).status, await stepJobs(world)]).toEqual(["completed", ["check"]]);
});

test.each([true, false])("a long stretch of steps yields to another run (inline: %s)", async (inline) => {
  let told = false;
  const spin = step("spin", { retry: { max: 1000 } });
  const world = await createWorld({
    workflows: { long: [spin], short: [step("tell")] },
    handlers: [
      { id: "spin", inline, run: () => (told ? {} : sleep(10).then(() => Promise.reject(new Error("Again.")))) },
      { id: "tell", inline, run: () => void (told = true) },
    ],
  });
  await world.worker({ concurrency: 1 });
  const long = await world.client.invoke("long");
  await world.reaches(long, ({ status }) => status === "running");
  await world.client.invoke("short");
  expect((await long.result()).status).toBe("completed");
});
