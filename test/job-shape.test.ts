// What any BullMQ tool sees of a run.
import { expect, test } from "vitest";
import { deferred, delegate, invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const onlyJob = (queue, state) => until(async () => (await queue.getJobs([state]))[0], `a ${state} job`);
const keyOf = (job) => `${job.queueQualifiedName}:${job.id}`;

test("a step is a child job of its nested run, which is a child job of the run", async () => {
  const world = await createWorld({ workflows: { outer: [invoke("inner")], inner: [step("look")] } });
  const release = world.outside.hold("look");
  await world.workerProcess();
  const run = await world.client.invoke("outer");

  const stepJob = await onlyJob(world.queue("steps"), "active");
  const nestedJob = await onlyJob(world.queue("nested-runs"), "waiting-children");
  // It stays with the worker that is running its steps.
  const runJob = await onlyJob(world.queue("runs"), "active");
  expect([runJob.name, nestedJob.name, stepJob.name]).toEqual(["outer", "inner", "look"]);
  expect(runJob.id).toBe(run.run_id);
  expect([stepJob.parentKey, nestedJob.parentKey]).toEqual([keyOf(nestedJob), keyOf(runJob)]);
  expect((await runJob.getDependencies()).unprocessed).toEqual([keyOf(nestedJob)]);
  expect((await nestedJob.getDependencies()).unprocessed).toEqual([keyOf(stepJob)]);

  release({});
  expect((await run.result()).status).toBe("completed");
  await until(async () => (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
});

test("a deferred step parks as a job in the approval queue, delayed until it expires, and holds no worker", async () => {
  const world = await createWorld({
    workflows: { pay: [deferred("pay", { approval: { expires: "2h" } })], other: [step("look")] },
  });
  await world.workerProcess("--concurrency", "1");
  const run = await world.run("pay");

  const parked = await onlyJob(world.queue("approvals"), "delayed");
  expect(parked.name).toBe("pay");
  expect(parked.parent.id).toBe(run.run_id);
  expect(parked.delay / 3_600_000).toBeCloseTo(2, 1);
  await until(async () => (await world.queue("runs").getJobState(run.run_id)) === "waiting-children");
  expect(await world.queue("steps").getActiveCount()).toBe(0);
  expect((await world.run("other")).status).toBe("completed");

  await world.approve();
  expect((await world.result(run)).status).toBe("completed");
  await until(async () => (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
});

test("a failed call's rollback is a child job; it runs, then the call is done, then the inbox has the alert", async () => {
  const world = await createWorld({ workflows: { ship: [delegate("courier")] }, agents: { courier: {} } });
  world.outside.fail("courier");
  const release = world.outside.hold("undo courier");
  await world.workerProcess();
  const run = await world.client.invoke("ship");

  await world.outside.arrival("undo courier");
  expect((await onlyJob(world.queue("rollbacks"), "active")).parent.id).toBe(run.run_id);
  expect(await world.client.runs.show(run.run_id)).toMatchObject({
    status: "compensating",
    calls: [{ state: "running" }],
  });
  expect(await world.client.inbox.list()).toEqual([]);

  release({});
  expect(await run.result()).toMatchObject({
    status: "failed",
    error: { code: "R402", step: "courier", reason: "agent_error" },
    calls: [{ state: "done", status: "failed", rollback_status: "completed" }],
  });
  expect(await world.client.inbox.list()).toMatchObject([{ kind: "alert", severity: "error", source: "agent-invoke" }]);
});

test("workers share the load", async () => {
  const world = await createWorld({ workflows: { w: [step("look")] } });
  const release = world.outside.hold("look");
  const workers = await Promise.all([1, 2].map(() => world.workerProcess("--concurrency", "2")));
  const runs = await Promise.all([1, 2, 3, 4].map(() => world.client.invoke("w")));

  await world.outside.arrival("look", 4);
  expect(
    world.outside
      .all("look")
      .map(({ pid }) => pid)
      .sort(),
  ).toEqual(workers.flatMap(({ pid }) => [pid, pid]).sort());
  release({});
  for (const run of runs) expect((await run.result()).status).toBe("completed");
});

test("a run whose own job is removed in the middle of a step goes on, and leaves no key behind", async () => {
  const world = await createWorld({ workflows: { w: [step("first"), step("second")] } });
  const release = world.outside.hold("first");
  // With one slot, the first step goes through its queue, and the run's job sleeps.
  await world.worker({ concurrency: 1 });
  const run = await world.client.invoke("w");
  await world.outside.arrival("first");
  await until(() => world.queue("runs").remove(run.run_id, { removeChildren: false }), "the run's job to be removed");
  release({});
  expect((await run.result()).status).toBe("completed");
  await until(async () => (await world.keys("q:*run_*")).length === 0, "every job to be removed");
});
