// A step that its worker takes in the commit that adds it is a child job like any other.
import { expect, test } from "vitest";
import { CLAIM, startProxy } from "./support/proxy.js";
import { delegate, gated, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld, QUICK } from "./support/world.js";

const paying = { workflows: { w: [step("look"), step("pay"), step("tell")] }, capabilities: { pay: UNDOABLE } };

/** By the name of each job of the queue: what BullMQ's events say of it. */
async function eventsOf(world, queue = "steps") {
  const entries = (await world.redis.xrange(`${world.prefix}:q:${queue}:events`, "-", "+")).map(([, fields]) => fields);
  const of = (id) => entries.flatMap(([, event, , jobId]) => (jobId === id ? event : [])).join(" ");
  return Object.fromEntries(entries.flatMap(([, event, , id, , name]) => (event === "added" ? [[name, of(id)]] : [])));
}

const EAGER = "added active completed";
const QUEUED = "added waiting active completed";

test("steps and calls have their events, and never wait in the queue", async () => {
  const world = await createWorld({
    ...paying,
    workflows: { w: [step("look"), step("pay"), delegate("courier")] },
    agents: { courier: {} },
  });
  await world.worker();
  expect((await world.run("w")).status).toBe("completed");
  expect(await eventsOf(world)).toEqual({ look: EAGER, pay: EAGER, courier: EAGER });
});

test("a step goes through the queue if it has a limit, or belongs to another queue", async () => {
  const world = await createWorld({
    workflows: { w: [step("look"), step("pay"), step("deploy"), step("tell")] },
    capabilities: { pay: { concurrency: 1 }, deploy: { queue: "deploys" } },
  });
  await world.worker({ queues: ["default", "deploys"] });
  await world.run("w");
  expect(await eventsOf(world)).toEqual({ look: EAGER, pay: QUEUED, tell: QUEUED });
});

const trip = ["book", "pay", "mail"];
const undoing = {
  workflows: { w: trip.map((name) => step(name)) },
  capabilities: Object.fromEntries(trip.map((name) => [name, UNDOABLE])),
};

test("an undo follows the one before it at once", async () => {
  const world = await createWorld(undoing);
  await world.worker();
  await world.client.runs.rollback((await world.run("w")).run_id);
  expect(world.outside.log.slice(3)).toEqual(["undo mail", "undo pay", "undo book"]);
  expect(await eventsOf(world, "rollbacks")).toEqual({ mail: QUEUED, pay: EAGER, book: EAGER });
});

test("when a worker is killed in an eager undo, another makes that again, and then the rest", async () => {
  const world = await createWorld(undoing);
  world.outside.hold("undo pay");
  const doomed = await world.workerProcess(...QUICK);
  const rolledBack = world.client.runs.rollback((await world.run("w")).run_id);
  await world.outside.arrival("undo pay");
  await doomed.kill();
  world.outside.on("undo pay", {});
  await world.worker({ lockDuration: "2s" });
  await rolledBack;
  expect(world.outside.log.slice(3)).toEqual(["undo mail", "undo pay", "undo pay", "undo book"]);
  await until(async () => (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
});

test("an agent that has been taken out of service gets no eager call", async () => {
  const world = await createWorld({ workflows: { w: [step("look"), delegate("courier")] }, agents: { courier: {} } });
  await world.worker();
  await world.client.agents.status("courier", "offline");
  expect([(await world.run("w")).status, world.outside.log]).toEqual(["failed", ["look"]]);
});

test("a queue that is paused in BullMQ holds back the next step", async () => {
  const world = await createWorld(paying);
  const release = world.outside.hold("look");
  await world.worker();
  const run = await world.client.invoke("w");
  await world.outside.arrival("look");
  const steps = world.queue("steps");
  await steps.pause();
  release({});
  await until(async () => (await eventsOf(world)).pay === "added waiting");
  expect(world.outside.log).toEqual(["look"]);
  await steps.resume();
  expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["look", "pay", "tell"]]);
});

test("a worker runs no more steps than its concurrency, eager and queued together", async () => {
  let [running, most] = [0, 0];
  async function run() {
    most = Math.max(most, ++running);
    await new Promise(setImmediate);
    await world.redis.ping();
    running--;
  }
  const world = await createWorld({
    workflows: { w: ["a", "b", "c"].map((store_as) => step("work", { store_as })) },
    handlers: [{ id: "work", run }],
  });
  await world.worker({ concurrency: 4 });
  await Promise.all(Array.from({ length: 60 }, () => world.run("w")));
  expect(most).toBeLessThanOrEqual(4);
  expect(most).toBeGreaterThan(1);
});

test("an eager step whose commit has lost its reply runs once", async () => {
  const world = await createWorld(paying);
  const proxy = await startProxy(world.redisUrl);
  await world.worker({ redis: proxy.url });
  const cut = proxy.cut("after", CLAIM);
  expect([(await world.run("w")).status, world.outside.log]).toEqual(["completed", ["look", "pay", "tell"]]);
  await cut;
  await until(async () => (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
});

test.each([
  ["look", ["look", "look", "pay", "tell"]],
  ["pay", ["look", "pay", "undo pay"]],
])("when a worker is killed in the eager step '%s', another takes its jobs over", async (name, log) => {
  const world = await createWorld(paying);
  world.outside.hold(name);
  const doomed = await world.workerProcess(...QUICK);
  const run = await world.client.invoke("w");
  await world.outside.arrival(name);
  expect((await eventsOf(world))[name]).toBe("added active");
  await doomed.kill();
  world.outside.on(name, {});
  await world.worker({ lockDuration: "2s" });
  await run.result();
  expect(world.outside.log).toEqual(log);
  await until(async () => (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
});

test.each([
  ["eager", {}, EAGER],
  ["inline", { inline: true }, ""],
])("steps that hang on one queue leave other runs their %s steps", async (_, look, events) => {
  const workflows = { slow: [step("hang")], quick: [step("look")] };
  const world = await createWorld({ workflows, capabilities: { hang: { queue: "slow" }, look } });
  world.outside.hold("hang");
  await world.worker({ concurrency: 10, queues: ["default", "slow"] });
  for (let nth = 1; nth <= 9; nth++) {
    await world.client.invoke("slow");
    await world.outside.arrival("hang", nth);
  }
  await until(async () => {
    await world.redis.del(`${world.prefix}:q:steps:events`);
    await world.run("quick");
    return ((await eventsOf(world)).look ?? "") === events;
  });
  expect(await world.queue("steps.slow").getActiveCount()).toBe(9);
});

test("a worker that has lost an eager job's lock leaves the job in its queue", async () => {
  const together = { parallel_group: "g" };
  const receive = step("receive", { ...together, timeout: "1h", wait: { event_type: "moved" } });
  const world = await createWorld({ workflows: { w: [step("tell"), step("look", together), receive] } });
  world.outside.hold("look");
  // With one slot the first step queues, so the run's job is asleep during the second.
  const worker = await world.worker({ concurrency: 1, lockDuration: "1s", grace: "10s" });
  await world.client.invoke("w");
  const request = await world.outside.arrival("look");
  const queue = world.queue("steps");
  await queue.pause();
  const [{ id }] = await queue.getActive();
  // What another worker does with a lock that has lapsed.
  const steps = `${world.prefix}:q:steps`;
  await world.redis.multi().del(`${steps}:${id}:lock`).lrem(`${steps}:active`, 1, id).rpush(`${steps}:wait`, id).exec();
  await until(() => request.hungUp);
  await worker.close();

  expect(await queue.getJobState(id)).toMatch(/waiting|prioritized/);
});

test("a mandate that changes its request does not change the run", async () => {
  const decide = ({ path, step }) => (path.push(step), "approved");
  const pay = gated("pay", { approver: { kind: "standing_mandate", mandate_ref: "small" } });
  const world = await createWorld({
    workflows: { w: [step("look"), pay] },
    capabilities: { pay: UNDOABLE },
    handlers: [{ mandate: "small", decide }],
  });
  await world.worker();
  expect((await world.run("w")).effects.map(({ path }) => path)).toEqual([["w"]]);
});
