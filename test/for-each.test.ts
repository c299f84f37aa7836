import { expect, test } from "vitest";
import { deferred, gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const work = step("work", { input: { n: "${n}" } });
const upTo = (count) => Array.from({ length: count }, (_, n) => n);
const numbersOf = (world, name) => world.outside.all(name).map(({ input }) => input.n);

function forEach({ each = {}, steps = [work], item = {}, outer = {}, after = [], members = {} } = {}) {
  const forEach = invoke("item", { "x-for-each": { items: "${list}", as: "n", ...each }, ...members });
  return {
    w: { inputs: { list: { type: "array" } }, steps: [forEach, ...after], ...outer },
    item: { inputs: { n: { type: "integer" } }, steps, ...item },
  };
}

async function start(workflows, list, capabilities = {}, script?) {
  const world = await createWorld({ workflows, capabilities });
  script?.(world.outside);
  await world.worker();
  return { world, run: await world.client.invoke("w", { list }) };
}

const failing = (bad) => (outside) =>
  outside.on("work", ({ input }) => (input.n === bad ? Promise.reject(new Error("no")) : input));

test("each item is a run of its own, and only so many are active, as child jobs of the step", async () => {
  let release;
  const { world, run } = await start(
    forEach({ each: { concurrency: 2 } }),
    upTo(5),
    {},
    (outside) => (release = outside.hold("work")),
  );
  await world.reaches(run, ({ waiting_for: [items] }) => items?.active === 2 && items.queued === 3);
  expect((await world.cli("runs", "show", run.run_id)).stdout).toContain("0 of 5 items completed, 2 active, 3 queued");
  expect(numbersOf(world, "work").sort()).toEqual([0, 1]);

  const items = await world.client.runs.list({ workflow: "item", items: true });
  const [stepJob] = await world.queue("for-each").getJobs(["waiting-children"]);
  expect(stepJob.parent.id).toBe(run.run_id);
  expect((await stepJob.getDependencies()).unprocessed.map((key) => key.split(":").at(-1)).sort()).toEqual(
    items.flatMap(({ run_id, status }) => (status === "running" ? run_id : [])).sort(),
  );
  expect(items).toHaveLength(5);

  world.outside.on("work", ({ input }) => input);
  release({ n: "early" });
  const expected = ["early", "early", 2, 3, 4].map((n) => ({
    status: "completed",
    result: { work: { n } },
    error: null,
  }));
  expect((await run.result()).result.item.result.items).toEqual(expected);
  await until(
    async () => (await world.keys()).filter((key) => /^(line|holders|tally):|^q:.*run_/.test(key)).length === 0,
  );
});

test("many items leave the step's own record small", async () => {
  const handlers = [{ id: "work", run: ({ n }) => (n === 299 ? new Promise(() => {}) : {}) }];
  const world = await createWorld({ workflows: forEach({ each: { concurrency: 50 } }), handlers });
  await world.worker();
  const run = await world.client.invoke("w", { list: upTo(300) });
  await world.reaches(run, ({ waiting_for: [items] }) => items?.completed === 299);
  const key = `${world.prefix}:run:${run.run_id}`;
  expect(await world.redis.hlen(key)).toBeLessThan(12);
  expect(await world.redis.hstrlen(key, "head")).toBeLessThan(2000);
});

test.each([
  [[], { status: "completed", result: { item: { result: { items: [] } } } }],
  [null, { error: { code: "R402", message: expect.stringContaining("not a list") } }],
])("the list %j ends the step at once", async (list, expected) => {
  const { run } = await start(forEach(), list);
  expect(await run.result()).toMatchObject(expected);
});

test("by default a failed item stops the step, and no later item starts", async () => {
  const { world, run } = await start(forEach({ each: { concurrency: 1 } }), upTo(6), {}, failing(2));
  expect((await run.result()).error).toMatchObject({
    code: "R402",
    message: expect.stringContaining("item 2"),
    cause: { step: "work" },
  });
  expect(numbersOf(world, "work")).toEqual([0, 1, 2]);
  expect(await world.client.runs.list({ status: "cancelled", items: true })).toHaveLength(3);
  expect(await world.client.inbox.list()).toEqual([]);
});

test("with on_error: continue, the rest go on", async () => {
  const { run } = await start(forEach({ each: { on_error: "continue" } }), upTo(3), {}, failing(1));
  const { items, completed, failed } = (await run.result()).result.item.result;
  expect([completed, failed, ...items.map(({ error }) => error?.message)]).toEqual([2, 1, undefined, "no", undefined]);
});

test.each([gated, deferred])(
  "a parked item frees its slot, is decided alone, and then waits for another (%o)",
  async (gate) => {
    const pay = gate("work", { input: { n: "${n}" }, "x-approve-unless": "${n} == 1" });
    let release;
    const { world, run } = await start(
      forEach({ each: { concurrency: 1, on_error: "continue" }, steps: [pay] }),
      upTo(3),
      {},
      (outside) => (release = outside.hold("work")),
    );
    await world.outside.arrival("work");
    expect(await world.approve()).toMatchObject({ path: ["w", "item"], shown: [{ n: 0 }] });
    await world.reaches(run, ({ waiting_for: [items] }) => items.queued === 2);
    expect(numbersOf(world, "work")).toEqual([1]);

    release({});
    expect(await run.settled()).toMatchObject({ parked: true, waiting_for: [{ completed: 2, parked: 1 }] });
    await world.reject();
    expect((await run.settled()).result.item.result.items.map(({ error }) => error?.reason)).toEqual([
      undefined,
      undefined,
      "rejected",
    ]);
  },
);

test("cancelling reaches every item, and compensation goes through them, last first", async () => {
  const workflows = forEach({ each: { concurrency: 1 }, outer: { "x-on-fail": "rollback" } });
  const slowThird = (outside) => outside.on("work", ({ input }) => (input.n === 2 ? new Promise(() => {}) : {}));
  const { world, run } = await start(workflows, upTo(5), { work: UNDOABLE }, slowThird);
  await world.outside.arrival("work", 3);
  await world.client.runs.cancel(run.run_id);

  expect(await run.result()).toMatchObject({ status: "cancelled", rollback_status: "completed" });
  expect([numbersOf(world, "work"), numbersOf(world, "undo work")]).toEqual([
    [0, 1, 2],
    [2, 1, 0],
  ]);
  expect(await world.client.inbox.list()).toEqual([]);
});

test.each([
  ["has no undo", { mutation: true }, "unavailable", "R402"],
  ["cannot be undone", UNDOABLE, "failed", "F503"],
])("an item's effect that %s is not passed over in silence", async (_, flags, rollback_status, code) => {
  const workflows = forEach({ outer: { "x-on-fail": "rollback" }, after: [step("check")] });
  const { world, run } = await start(workflows, upTo(2), { work: flags }, (outside) =>
    ["check", "undo work"].forEach((name) => outside.fail(name)),
  );
  expect(await run.result()).toMatchObject({
    rollback_status,
    error: { code },
    effects: [{ step: "item", status: "stands" }],
  });
  expect(await world.client.inbox.list()).toContainEqual(
    expect.objectContaining({ run_id: run.run_id, needs_person: true }),
  );
});

test("from the moment a run is cancelled its items take no vote and start no effect, though no worker runs", async () => {
  const workflows = forEach({ steps: [gated("work", { input: { n: "${n}" } })] });
  const world = await createWorld({ workflows, capabilities: { work: { mutation: true } } });
  const worker = await world.worker();
  const run = await world.client.invoke("w", { list: upTo(4) });
  await world.reaches(run, ({ waiting_for: [items] }) => items?.parked === 4);
  await worker.close();
  for (let votes = 0; votes < 3; votes++) await world.approve();
  await world.client.runs.cancel(run.run_id);
  await expect(world.approve()).rejects.toThrow("is being withdrawn");

  // With the job that cancels the items held back, only the bar stands between them and their effects.
  await world.queue("for-each").pause();
  await world.worker();
  await until(async () => (await world.client.runs.list({ status: "cancelled", items: true })).length > 0);
  await world.queue("for-each").resume();
  expect((await run.result()).status).toBe("cancelled");
  expect([world.outside.log, await world.client.inbox.list()]).toEqual([[], []]);

  const voted = [];
  for await (const entry of world.client.audit.export({ run: run.run_id }))
    if (entry.type === "approval.vote") voted.push(entry.item_of);
  expect(voted).toEqual(Array(3).fill([run.run_id]));
});

test("a retry takes over the items, which are kept for as long as it may have to undo them", async () => {
  const world = await createWorld({
    workflows: { ...forEach({ after: [step("check"), gated("look")] }), brief: [] },
    capabilities: { work: UNDOABLE },
  });
  world.outside.fail("check");
  await world.worker({ retention: "200ms" });
  const first = await world.run("w", { list: upTo(2) });
  world.outside.on("check", {});
  const retry = await world.client.runs.retry(first.run_id);
  await retry.settled();
  expect(await world.client.inbox.list()).toEqual([]);
  await until(async () => (await world.keys("closed")).length === 0, "it to be given its retention");
  await world.client.invoke("brief");
  await until(async () => (await world.client.runs.list({ workflow: "brief" })).length === 0);

  await world.reject();
  await retry.result();
  await world.client.runs.rollback(retry.run_id);
  await world.outside.arrival("undo work", 2);
  expect([numbersOf(world, "work").sort(), numbersOf(world, "undo work").sort()]).toEqual([upTo(2), upTo(2)]);
});

test("a retry does not reuse an item that has been rolled back", async () => {
  const { world, run } = await start(forEach({ after: [step("check")] }), upTo(2), { work: UNDOABLE }, (outside) =>
    outside.fail("check"),
  );
  await run.result();
  const [item] = await world.client.runs.list({ workflow: "item", items: true });
  await world.client.runs.rollback(item.run_id);
  await (await world.client.runs.retry(run.run_id)).result();
  expect(numbersOf(world, "work").slice(2)).toEqual([item.parent.index]);
});

test("the depth limit counts the workflows above an item", async () => {
  const deeper = { item: { inputs: { n: {} }, steps: [invoke("c")] }, c: [invoke("d")], d: [invoke("e")], e: [] };
  const { world, run } = await start({ ...forEach(), ...deeper }, [1]);
  expect(
    (await world.reaches(run, ({ status }) => status === "suspended"), await world.client.inbox.list())[0].message,
  ).toContain("at most 4 deep: w > item > c > d > e");
});

test("retention takes a run with its items, and leaves what is parked or needs a person", async () => {
  const world = await createWorld({
    workflows: { ...forEach(), parked: [gated("look")], left: [step("pay"), step("check")] },
    capabilities: { pay: { mutation: true } },
  });
  world.outside.fail("check");
  await world.worker({ retention: "500ms" });
  const kept = [await world.run("parked"), await world.run("left")];
  const [short, long] = [{ id: "short" }, { id: "long", dedupeFor: "30d" }];
  const gone = [await world.run("w", { list: upTo(3) }, short), await world.run("w", { list: [] }, long)];
  await until(async () => (await world.keys("run:*")).length === 2);

  expect(await world.keys("run:*")).toEqual(kept.map(({ run_id }) => `run:${run_id}`).sort());
  expect(await world.client.invoke("w", { list: [] }, long)).toMatchObject({ run_id: gone[1].run_id, created: false });
  const seconds = await Promise.all((await world.keys("id:*")).map((key) => world.redis.ttl(`${world.prefix}:${key}`)));
  expect(seconds.map((left) => Math.round(left / 86_400)).sort()).toEqual([1, 30]);
  await world.client.inbox.ack((await world.client.inbox.list())[0].id);
  await until(async () => (await world.keys("run:*")).length === 1);
});
