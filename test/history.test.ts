// What a retry or a rollback needs is kept as long as its run is. If it is gone all the same, they say so.
import { expect, test } from "vitest";
import { code, fail, setUp } from "./code/support.js";
import { contentsOf } from "./formats/dataset.js";
import { audited } from "./support/audit.js";
import { invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const N = { input: { n: "${n}" } };

/** A list that pays each item, and whose last item fails until `mend` is called. */
async function startList(count, options = {}) {
  const items = Array.from({ length: count }, (_, n) => n);
  const world = await createWorld({
    workflows: {
      w: [invoke("item", { "x-for-each": { items, as: "n", concurrency: 50, on_error: "continue" } })],
      item: { inputs: ["n"], "x-on-fail": "rollback", steps: [step("pay", N), step("check", N)] },
      other: [step("look")],
    },
    capabilities: { pay: UNDOABLE },
  });
  const { client, outside } = world;
  outside.on("check", ({ input }) => (input.n === count - 1 ? Promise.reject(new Error("No.")) : {}));
  await world.worker(options);
  const amounts = (name) => outside.all(name).map(({ input }) => input.n);
  const itemsOf = ({ run_id }) => client.runs.list({ parent: run_id });
  async function lose(run, index) {
    const { run_id } = (await itemsOf(run)).find(({ parent }) => parent.index === index);
    await world.redis.del(`${world.prefix}:run:${run_id}`);
  }
  return { world, client, outside, amounts, itemsOf, lose, mend: () => outside.on("check", {}) };
}

/** Ends the run's retention, and waits until the sweep has dealt with that. */
async function sweep({ redis, prefix }, { run_id }) {
  await until(() => redis.zscore(`${prefix}:expiring`, run_id));
  await redis.zadd(`${prefix}:expiring`, 0, run_id);
  await until(async () => {
    const due = await redis.zscore(`${prefix}:expiring`, run_id);
    return due === null || Number(due) > Date.now() + 60_000;
  }, "the sweep");
}

test("an item that stays open keeps the finished ones, so a retry pays none again", async () => {
  const { world, client, outside, amounts, mend } = await startList(10);
  outside.fail("undo pay", "Down.", { retry: false });
  const run = await world.run("w");
  await sweep(world, run);

  mend();
  outside.on("undo pay", {});
  await client.rollbacks.retryAll();
  await until(async () => (await client.rollbacks.list()).length === 0);
  // Its last item has only just closed.
  await sweep(world, run);
  expect((await (await client.runs.retry(run.run_id)).result()).result.item.result.completed).toBe(10);
  expect(amounts("pay").slice(10)).toEqual([9]);
});

test("it keeps them for the rollback of a retry too", async () => {
  const { world, client, outside, amounts } = await startList(3);
  outside.on("check", ({ input }) => (input.n > 0 ? Promise.reject(new Error("No.")) : {}));
  const first = await world.run("w");
  outside.on("check", ({ input }) => (input.n > 1 ? Promise.reject(new Error("No.")) : {}));
  outside.fail("undo pay", "Down.", { retry: false });
  const second = await (await client.runs.retry(first.run_id)).result();
  for (const run of [first, second]) await sweep(world, run);

  outside.on("undo pay", {});
  outside.requests.length = 0;
  expect((await client.runs.rollback(second.run_id)).rollback_status).toBe("completed");
  expect(amounts("undo pay").sort()).toEqual([0, 1, 2]);
});

test("a list goes whole once its items have had their retention", async () => {
  const { world } = await startList(3, { retention: "1ms" });
  await world.client.invoke("w");
  await world.outside.arrival("undo pay");
  await until(async () => (await world.keys("run:*")).length === 0);
  expect(await world.keys("items*")).toEqual([]);
});

test.each(["its own list", "an earlier list"])("a retry refuses if an item of %s is gone", async (where) => {
  const { world, client, amounts, lose } = await startList(3);
  const first = await world.run("w");
  const run = where === "its own list" ? first : await (await client.runs.retry(first.run_id)).result();
  await lose(first, 1);
  await expect(client.runs.retry(run.run_id)).rejects.toThrow(/item 1 of run \w+ is no longer kept/);
  expect(amounts("pay").filter((n) => n === 1)).toEqual([1]);
});

test("an item that a retry has paid, and that is gone, is not retried again, and the rollback names it", async () => {
  const { world, client, amounts, lose, mend } = await startList(3);
  const first = await world.run("w");
  mend();
  const second = await (await client.runs.retry(first.run_id)).result();
  await lose(second, 2);
  await expect(client.runs.retry(second.run_id)).rejects.toThrow("item 2");

  expect((await client.runs.rollback(second.run_id)).rollback_status).toBe("failed");
  expect(await client.inbox.list()).toContainEqual(
    expect.objectContaining({ severity: "critical", message: expect.stringContaining("may stand: 2") }),
  );
  await client.rollbacks.resolve(second.run_id, { note: "Taken back by hand." });
  await until(async () => (await client.rollbacks.list()).length === 0);
  expect(amounts("undo pay").sort()).toEqual([0, 1, 2]);
});

/** Has `act` done just before the nth request that the client makes of Redis from now on. */
function beforeRequest({ store: { connection } }, nth, act) {
  const state = { count: 0, acted: undefined };
  for (const method of ["run", "use"]) {
    const send = connection[method].bind(connection);
    connection[method] = async (...args) => {
      if (++state.count === nth) state.acted = act();
      await state.acted;
      return send(...args);
    };
  }
  return state;
}

test.each(["id", "tag"])("of an erasure by %s and a retry at any moment of it, one wins whole", async (by) => {
  const { world, client, outside, amounts } = await startList(2);
  const outcomes = new Set();
  for (let nth = 1; ; nth += 3) {
    outside.requests.length = 0;
    const tags = { customer: `c${nth}` };
    const { run_id } = await world.run("w", {}, { tags });
    const operator = world.anotherClient();
    const release = outside.hold("pay");
    const retrying = beforeRequest(operator.runs, nth, () => client.runs.retry(run_id).catch(() => null));
    const erased = await operator.runs.erase(by === "id" ? run_id : { tags }).catch(() => ({ refused: [run_id] }));
    release();
    if (!retrying.acted) break;

    const retry = await retrying.acted;
    await retry?.result();
    const kept = (await client.runs.count({ tags })) + (await client.runs.count({ tags, items: true }));
    expect([erased.refused.length > 0, kept, amounts("pay").sort()]).toEqual(
      retry ? [true, 5, [0, 1, 1]] : [false, 0, [0, 1]],
    );
    outcomes.add(retry ? "retried" : "erased");
  }
  expect([...outcomes]).toEqual(["retried", "erased"]);
});

test("erasing a run leaves nothing that its function made of its input", async () => {
  const paying = code(
    "w",
    async ({ who }, flow) => {
      const about = { name: `refund ${who}`, purpose: `Refund ${who}.`, rationale: `${who} asked.` };
      flow.progress(who);
      await flow.step("pay", { n: 1 }, { ...about, requiresApproval: true });
      await flow.step("look", {}, about);
    },
    { onFail: "rollback" },
  );
  const { world, invoq } = await setUp("real workers", paying, { does: { look: fail("No.") } });
  const run = await invoq.invoke("w", { who: "Robin Example" });
  await world.approve();
  await run.result();
  const entries = async () => (await audited(invoq)).filter(({ type }) => type === "approval.vote");
  expect(await entries()).toMatchObject([{ step: "refund Robin Example", purpose: "Refund Robin Example." }]);

  await until(async () => (await world.keys(`q:runs:${run.run_id}`)).length === 0);
  await invoq.runs.erase(run.run_id);
  expect((await contentsOf(world)).filter(([, held]) => held.includes("Robin")).map(([key]) => key)).toEqual([]);
  expect(await entries()).toMatchObject([{ by: "dana", path: ["w"], erased: true }]);
});
