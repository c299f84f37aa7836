// A worker that goes on, after a pause or an outage, with a job that is no longer its own.
import { expect, test } from "vitest";
import { recordLog } from "./support/log.js";
import { CLAIM, startProxy } from "./support/proxy.js";
import { step, UNDOABLE } from "./support/steps.js";
import { passes, until } from "./support/until.js";
import { createWorld, QUICK } from "./support/world.js";

const paying = { workflows: { w: [step("pay"), step("tell")] }, capabilities: { pay: UNDOABLE } };
const RENEWAL = /:lock\r\n\$\d+\r\n[^\r]*:stalled\r\n/;

const isLocked = async (world, queue = "steps") => (await world.keys(`q:${queue}:*:lock`)).length > 0;

/** As if another worker had found it lapsed. */
async function lockLapses(world, queue = "steps") {
  await world.redis.del((await world.keys(`q:${queue}:*:lock`)).map((key) => `${world.prefix}:${key}`));
}

/** Also lets it grow old, as it would have before anyone took it. */
const lockLapsesInTime = (world, queue?) => lockLapses(world, queue).then(() => passes(Date.now() + 2000));

test("a worker that wakes after its step has moved on is told to stop, and changes nothing", async () => {
  const world = await createWorld({ workflows: { w: [step("look")] } });
  world.outside.hold("look");
  const sleeper = await world.workerProcess(...QUICK);
  const run = await world.client.invoke("w");
  const first = await world.outside.arrival("look");
  sleeper.signal("SIGSTOP");
  world.outside.on("look", { by: "the second" });
  await world.worker({ lockDuration: "2s" });
  const ended = await run.result();

  sleeper.signal("SIGCONT");
  await until(() => first.hungUp);
  expect(await sleeper.kill("SIGTERM")).toBe(0);
  expect(await world.client.runs.show(run.run_id)).toEqual(ended);
  expect(ended.result).toEqual({ look: { by: "the second" } });
});

test("a worker that hears of its claim only after its lock has lapsed leaves the effect to the next delivery", async () => {
  const world = await createWorld(paying);
  const proxy = await startProxy(world.redisUrl);
  proxy.beforeReply(CLAIM, () => lockLapsesInTime(world));
  world.outside.on("pay", async () => ({ locked: await isLocked(world) }));
  await world.worker({ redis: proxy.url, lockDuration: "2s" });

  const { result } = await world.run("w");
  expect([result.pay, world.outside.log]).toEqual([{ locked: true }, ["pay", "tell"]]);
});

test.each([
  ["step", "steps", UNDOABLE],
  ["run", "runs", { ...UNDOABLE, inline: true }],
])("a worker that has lost a %s's job leaves the effect of its new worker alone", async (_, queue, pay) => {
  const world = await createWorld({ ...paying, capabilities: { pay } });
  const release = world.outside.hold("pay");
  const proxy = await startProxy(world.redisUrl);
  const laggard = await world.worker({ redis: proxy.url, lockDuration: "1s", grace: "10s" });
  await world.queue(queue).pause();
  const run = await world.client.invoke("w");
  await until(async () => (await world.queue(queue).getJobCountByTypes("waiting", "prioritized")) > 0);
  let overtaken = false;
  proxy.before(new RegExp(`:run:${run.run_id}`), async () => {
    await lockLapses(world, queue);
    await world.worker({ lockDuration: "2s" });
    await world.outside.arrival("pay");
    overtaken = true;
  });
  await world.queue(queue).resume();
  await until(() => overtaken);

  await laggard.close();
  release({});
  expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["pay", "tell"]]);
});

test("an idempotent effect that a waking worker breaks off after its undo is undone again", async () => {
  const world = await createWorld({
    workflows: { w: { "x-on-fail": "rollback", steps: [step("book"), step("check")] } },
    capabilities: { book: { ...UNDOABLE, idempotent: true } },
  });
  world.outside.hold("book");
  world.outside.fail("check", "no");
  const sleeper = await world.workerProcess(...QUICK);
  const run = await world.client.invoke("w");
  await world.outside.arrival("book");
  sleeper.signal("SIGSTOP");
  world.outside.on("book", {});
  await world.worker({ lockDuration: "2s" });
  expect((await run.result()).rollback_status).toBe("completed");

  sleeper.signal("SIGCONT");
  await world.outside.arrival("undo book", 2);
  expect(world.outside.log).toEqual(["book", "book", "check", "undo book", "undo book"]);
});

test("a worker that hears of its lock's renewal only after that has lapsed too starts nothing", async () => {
  const world = await createWorld(paying);
  const proxy = await startProxy(world.redisUrl);
  let renewed = false;
  proxy.beforeReply(CLAIM, async () => {
    // Half its lock, after which it renews before it starts.
    await passes(Date.now() + 1000);
    proxy.beforeReply(RENEWAL, () => ((renewed = true), lockLapsesInTime(world)));
  });
  world.outside.on("pay", async () => ({ locked: await isLocked(world) }));
  await world.worker({ redis: proxy.url, lockDuration: "2s" });

  const { result } = await world.run("w");
  expect([renewed, result.pay, world.outside.log]).toEqual([true, { locked: true }, ["pay", "tell"]]);
});

test("a worker that hears what to undo only after its lock has lapsed leaves that to the next delivery", async () => {
  const world = await createWorld(paying);
  const proxy = await startProxy(world.redisUrl);
  const locks = [];
  world.outside.fail("pay");
  world.outside.on("undo pay", async () => void locks.push(await isLocked(world, "rollbacks")));
  await world.worker({ redis: proxy.url, lockDuration: "2s" });
  const rollbacks = world.queue("rollbacks");
  await rollbacks.pause();
  const run = await world.client.invoke("w");
  await until(async () => (await rollbacks.getJobCountByTypes("waiting", "prioritized")) > 0);
  let delayed = false;
  proxy.beforeReply(new RegExp(`:run:${run.run_id}`), () => ((delayed = true), lockLapsesInTime(world, "rollbacks")));
  await rollbacks.resume();

  expect([(await run.result()).rollback_status, delayed, locks]).toEqual(["completed", true, [true]]);
});

test.each([
  ["as it loads a step", paying, "pay"],
  ["for a call", { workflows: paying.workflows, agents: { bank: { serves: ["pay"] } } }, "bank"],
])("a claim that a worker makes %s does not count once its lock has lapsed", async (_, project, effect) => {
  const world = await createWorld(project);
  const proxy = await startProxy(world.redisUrl);
  proxy.before(CLAIM, async () => {
    await lockLapses(world);
    // It is cut off again before it could give a claim back.
    proxy.before(/:run:|:stalled\r\n/, async () => {
      await world.worker({ lockDuration: "2s" });
      await until(() => world.outside.log.length > 0);
    });
  });
  // With one slot, the first step goes through its queue.
  await world.worker({ redis: proxy.url, lockDuration: "1s", concurrency: 1 });

  expect([(await world.run("w")).status, world.outside.log]).toEqual(["completed", [effect, "tell"]]);
});

test.each([
  ["asks for a slot for a call in flight", /:limit:/, 200],
  ["claims a call in flight", CLAIM, 200],
  ["claims a call that its agent has accepted", CLAIM, 202],
])("an overtaken worker that %s leaves that call its slot", async (_, late, status) => {
  const world = await createWorld({ agents: { writer: { concurrency: 1 } } });
  if (status === 202) world.outside.on("writer", ({ response }) => void response.writeHead(202).end("{}"));
  else world.outside.hold("writer");
  const proxy = await startProxy(world.redisUrl);
  const laggard = await world.worker({ redis: proxy.url, lockDuration: "1s", grace: "10s" });
  let overtaken = false;
  proxy.before(late, async () => {
    await lockLapses(world);
    await world.worker({ lockDuration: "2s" });
    await world.outside.arrival("writer");
    await world.client.invokeAgent("writer", "Second.");
    await until(async () => (await world.keys("limit:*:line")).length > 0, "the second call to wait");
    overtaken = true;
  });
  const first = await world.client.invokeAgent("writer", "First.");
  await until(() => overtaken);

  await laggard.close();
  const slots = await Promise.all(
    (await world.keys("limit:*:running")).map((key) => world.redis.smembers(`${world.prefix}:${key}`)),
  );
  expect([slots.flat(), world.outside.log]).toEqual([[expect.stringContaining(first.run_id)], ["writer"]]);
});

test.each([false, true])("the worker that takes over a lost effect says so (inline: %s)", async (inline) => {
  const world = await createWorld({ ...paying, capabilities: { pay: { ...UNDOABLE, inline } } });
  world.outside.hold("pay");
  const doomed = await world.workerProcess(...QUICK);
  const run = await world.client.invoke("w");
  await world.outside.arrival("pay");
  await doomed.kill();
  const { lines, logger } = recordLog("warn");
  const { healthUrl } = await world.worker({ lockDuration: "2s", logger, healthPort: 0 });
  await run.result();

  expect(lines.filter(({ run_id }) => run_id)).toMatchObject([
    { msg: "step taken over", run_id: run.run_id, step: "pay", attempt: 1 },
  ]);
  expect(await (await fetch(`${healthUrl}/metrics`)).text()).toMatch(
    /invoq_takeovers_total\{kind="handler",name="pay".* 1\n/,
  );
});
