// Redis comes back from an old copy, while workers and clients live on.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { code } from "./code/support.js";
import { contentsOf } from "./formats/dataset.js";
import { scratchFolder, startRedis } from "./support/servers.js";
import { gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const N = { input: { n: "${n}" } };
const inputs = ["n"];
const project = {
  workflows: {
    w: { inputs, steps: [step("pay", N), step("book", { input: { receipt: "${pay.receipt}" } })] },
    inline: { inputs, steps: [step("look"), step("quick", N)] },
    list: { inputs, steps: [invoke("w", { "x-for-each": { items: ["${n}"], as: "n" } })] },
    asking: { inputs, steps: [gated("pay", { ...N, "x-editable": ["n"] })] },
    late: { inputs, steps: [step("check"), invoke("list", N), step("pay", N)] },
    failing: { inputs, "x-on-fail": "rollback", steps: [step("pay", N), step("check")] },
  },
  capabilities: { pay: UNDOABLE, quick: { ...UNDOABLE, inline: true } },
  handlers: [code("coded", ({ n }, flow) => flow.step("pay", { n }))],
};

async function start() {
  const dir = scratchFolder();
  const settings = ["--appendonly no", { dir }];
  let redis = await startRedis(...settings);
  const world = await createWorld(project, redis.url);
  const { client, outside } = world;
  outside.on("pay", ({ input }) => ({ receipt: `R-${input.n}` }));
  async function copy() {
    await redis.admin.save();
    copyFileSync(join(dir, "dump.rdb"), join(dir, "copy.rdb"));
  }
  async function restore() {
    await redis.kill();
    copyFileSync(join(dir, "copy.rdb"), join(dir, "dump.rdb"));
    redis = await startRedis(settings[0], { dir, port: redis.port });
    await until(() => client.runs.list().catch(() => null));
  }
  const alert = (text = "") =>
    until(async () =>
      (await client.inbox.list()).find((one) => one.severity === "critical" && one.message.includes(text)),
    );
  const amounts = (...names) => names.flatMap((name) => outside.all(name).map(({ input }) => input.n)).sort();
  return { world, client, outside, copy, restore, alert, amounts, worker: () => world.worker({ lockDuration: "2s" }) };
}

test("no effect that a worker knows of is repeated, by any worker, and an alert names the time that is lost", async () => {
  const { world, client, outside, copy, restore, alert, amounts, worker } = await start();
  await (await worker()).close();
  const kinds = ["w", "w", "w", "inline", "list", "coded"];
  const before = Date.now();
  const runs = await Promise.all(kinds.map((workflow, n) => client.invoke(workflow, { n })));
  await copy();
  const copied = Date.now();
  await Promise.all([worker(), worker()]);
  for (const run of runs) await run.result();
  const lost = Date.now();
  await restore();

  for (const run of runs) expect((await world.result(run)).status).toBe("completed");
  expect(amounts("pay", "quick")).toEqual([0, 1, 2, 3, 4, 5]);
  expect(
    outside
      .all("book")
      .slice(4)
      .map(({ input }) => input.receipt)
      .sort(),
  ).toEqual(["R-0", "R-1", "R-2", "R-4"]);
  const { id, run_id, message } = await alert("had started effects");
  const [from, to] = /between (\S+) and (\S+)\./.exec(message).slice(1).map(Date.parse);
  // The store's clock lags a little.
  expect([from >= before - 100, from <= copied, to >= lost - 100]).toEqual([true, true, true]);
  expect((await client.runs.show(run_id)).input.actions).not.toEqual([]);
  expect(await client.runs.count()).toBe(kinds.length);
  await client.inbox.ack(id);

  await client.runs.rollback(runs[0].run_id);
  const [paid, undone] = ["pay", "undo pay"].map((name) => outside.all(name).find(({ input }) => input.n === 0));
  expect([undone.key, undone.output]).toEqual([paid.key, { receipt: "R-0" }]);
});

test("what was approved, sent, finished or undone in the lost time comes out as it should", async () => {
  const { world, client, outside, copy, restore, alert, amounts, worker } = await start();
  await worker();
  const asking = await world.run("asking", { n: 1 });
  const release = outside.hold("pay");
  const claimed = await client.invoke("w", { n: 2 });
  await outside.arrival("pay");
  await client.pause("failing");
  const failing = await client.invoke("failing", { n: 3 });
  await copy();

  release({ receipt: "R" });
  outside.fail("check");
  await client.resume("failing");
  await world.approve();
  const send = () => client.invoke("w", { n: 4 }, { id: "sent" });
  for (const run of [asking, claimed, failing, await send()]) await world.result(run);
  const releaseLast = outside.hold("pay");
  const sendLast = () => client.invoke("w", { n: 5 }, { id: "running" });
  await sendLast();
  await outside.arrival("pay", 5);
  await restore();

  await alert("had started effects");
  releaseLast({ receipt: "R" });
  outside.on("check", {});
  await client.resume("failing");
  await world.approve();
  for (const run of [asking, claimed, await send()]) expect((await world.result(run)).status).toBe("completed");
  // Its payment has been taken back, so it must not complete as if that stood.
  expect(await world.result(failing)).toMatchObject({ status: "failed", error: { reason: "outcome_unknown" } });
  await (await sendLast()).result();
  expect(amounts("pay")).toEqual([1, 2, 3, 4, 5]);
});

test("retries, lists, undos, edits and erasure from the lost time are known too", async () => {
  const { world, client, outside, copy, restore, alert, amounts, worker } = await start();
  await worker();
  outside.fail("check");
  const [failed, asking] = [await world.run("late", { n: 1 }), await world.run("asking", { n: 2 })];
  const release = outside.hold("check");
  const undone = await client.invoke("failing", { n: 3 });
  await outside.arrival("check", 2);
  await copy();

  outside.on("check", {});
  release(Promise.reject(new Error("No.")));
  await undone.result();
  const retry = async () => (await client.runs.retry(failed.run_id)).result();
  const send = () => world.run("list", { n: 4 }, { id: "list" });
  await world.approve();
  await Promise.all([
    retry(),
    send(),
    world.result(asking),
    world.run("w", { n: "Robin" }, { tags: { customer: "c7" } }),
  ]);
  await restore();

  await alert("had started effects");
  await client.approvals.approve((await world.approval()).approval_id, { as: "dana", set: { n: 1 } });
  for (const run of await Promise.all([retry(), send()])) expect(run.status).toBe("completed");
  expect((await alert("other values")).message).toContain('{"n":2}');
  expect(await world.result(undone)).toMatchObject({ error: { reason: "data_lost" }, rollback_status: "completed" });
  expect(amounts("pay")).toEqual([1, 1, 2, 3, 4, "Robin"]);

  const holdsName = async () => (await contentsOf(world)).some(([, held]) => held.includes("Robin"));
  expect(await holdsName()).toBe(true);
  await client.runs.erase({ tags: { customer: "c7" } });
  expect(await holdsName()).toBe(false);
});

test("a client notices too, and a restart that loses nothing raises no alert", async () => {
  const { world, client, copy, restore, alert, worker } = await start();
  await (await worker()).close();
  await client.invoke("w", { n: 1 });
  await copy();
  await restore();
  await client.invoke("w", { n: 2 });
  expect(await client.inbox.list()).toEqual([]);

  await restore();
  await client.invoke("w", { n: 3 });
  expect((await alert()).message).toContain("send them again");
  expect((await world.cli("doctor")).stdout).toContain("critical");
});
