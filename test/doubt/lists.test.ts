// Lists whose items are suspended, fail early, or return much.
import { defineWorkflow, StepError } from "invoq";
import { describe, expect, test } from "vitest";
import { invoke, step } from "../support/steps.js";
import { until } from "../support/until.js";
import { code, deployed, onKit, ROLLBACK, suspensionOf } from "./support.js";

const upTo = (length) => Array.from({ length }, (_, n) => ({ n }));
const listOf = (body, count, options = {}, then = (result) => result) => {
  const item = defineWorkflow({ id: "item", run: body });
  return [
    item,
    code(async (_, flow) => then(await flow.forEach(item, upTo(count), { onError: "continue", ...options }))),
  ];
};
const dana = { as: "dana" };

describe("results that are together too large", () => {
  const large = { pay: { run: () => "x".repeat(450_000) } };
  const paying = (_, flow) => flow.step("pay");

  test("leave the list completed with its counts, and are read from the items", async () => {
    const yaml = {
      w: [invoke("item", { "x-for-each": { items: upTo(10), as: "n" } })],
      item: { inputs: ["n"], steps: [step("pay")] },
    };
    const { kit, settled, log } = await onKit(yaml, large);
    const run = await settled({}, ROLLBACK);
    expect(run.result.item.result).toEqual({ items: null, total: 10, completed: 10, failed: 0 });
    const [{ run_id }] = await kit.runs.list({ parent: run.run_id });
    expect([(await kit.runs.show(run_id)).result.pay.length, log.length]).toEqual([450_000, 10]);
  });

  test("suspend only a function that reads them", async () => {
    const counting = await onKit(listOf(paying, 10), large);
    expect((await counting.settled()).result).toEqual({ total: 10, completed: 10, failed: 0 });
    const reading = await onKit(
      listOf(paying, 10, {}, ({ items }) => items.length),
      large,
    );
    expect([suspensionOf(await reading.settled()).message, reading.log.length]).toEqual([
      expect.stringContaining("--parent"),
      10,
    ]);
  });
});

describe("a bug in the items", () => {
  const buggy = async (input, flow) => (await flow.step("pay"), input.customer.name);

  test("stops the list instead of spreading through it, and one deploy mends all", async () => {
    const { world, settled, deploy, log, alerts } = await deployed(listOf(buggy, 6, { concurrency: 2 }));
    const run = await settled();
    expect(run).toMatchObject({ status: "suspended", waiting_for: [{ kind: "items", suspended: 2, queued: 4 }] });
    await deploy(listOf(async (_, flow) => void (await flow.step("pay")), 6, { concurrency: 2 }));
    expect([(await world.result(run)).result.completed, log.length, await alerts()]).toEqual([6, 6, []]);
  });

  test("is given up with the list", async () => {
    const { settled, cancel, log, alerts } = await onKit(listOf(buggy, 6, { concurrency: 2 }));
    await cancel(await settled());
    expect([log, await alerts()]).toEqual([["pay", "pay", "undo pay", "undo pay"], []]);
  });

  test("is resumed with the list", async () => {
    let isMended = false;
    const { settled, resume } = await onKit(
      listOf(async (input, flow) => (isMended ? void (await flow.step("pay")) : buggy(input, flow)), 3),
    );
    const run = await settled();
    isMended = true;
    expect((await resume(run)).result.completed).toBe(3);
  });
});

describe.each([
  ["the test kit", onKit],
  ["a real worker", deployed],
])("on %s, an item that fails while its sibling waits for approval", (_, stageOf) => {
  /** Item 0 pays, and fails to ship while `down` says so. Item 1 waits. */
  async function setUp(then?) {
    const down = { ship: true };
    const body = async ({ n }, flow) => (
      await flow.step("pay", { n }),
      flow.step(n === 0 ? "ship" : "look", {}, { requiresApproval: n === 1 || down.asks === true })
    );
    const ship = { run: () => (down.ship ? Promise.reject(new StepError("down", { acted: false })) : "shipped") };
    const stage = await stageOf(listOf(body, 2, {}, then), { ship });
    const client = stage.kit ?? stage.client;
    const run = await stage.settled();
    const [failed] = await client.runs.list({ parent: run.run_id, status: "failed" });
    const finish = async () => {
      await client.approvals.approve((await client.approvals.list())[0].approval_id, dana);
      return (await client.runs.handle(run.run_id)).result();
    };
    const retry = async ({ run_id }) => (await client.runs.retry(run_id, dana)).settled();
    return { ...stage, client, run, failed, down, finish, retry };
  }
  const count = (log, name) => log.filter((entry) => entry === name).length;

  test("can be retried, more than once, and the list counts its last outcome", async () => {
    const { client, failed, down, finish, retry, log, alerts } = await setUp();
    const again = await retry(failed);
    down.ship = false;
    const last = await retry(again);
    expect([again.status, last.status, (await retry(failed)).run_id]).toEqual(["failed", "completed", again.run_id]);
    await expect(retry(last)).rejects.toThrow("it has completed");
    const run = await finish();
    expect(run.result).toMatchObject({ completed: 2, failed: 0, items: [{ result: "shipped" }, {}] });
    expect([count(log, "pay"), await alerts()]).toEqual([2, []]);
    await client.runs.erase(run.run_id, dana);
    await expect(client.runs.show(last.run_id)).rejects.toMatchObject({ code: "not_found" });
  });

  test("has its retry undone with the list, once", async () => {
    const { failed, down, finish, retry, log } = await setUp(() => Promise.reject(new Error("no")));
    down.ship = false;
    await retry(failed);
    await finish();
    expect([count(log, "undo pay"), count(log, "undo ship")]).toEqual([2, 1]);
  });

  test("has its retry stopped with the list", async () => {
    const { client, run, failed, down, retry, cancel, log } = await setUp();
    down.asks = true;
    const again = await retry(failed);
    await cancel(run);
    expect([(await client.runs.show(again.run_id)).status, count(log, "undo pay")]).toEqual(["cancelled", 2]);
  });

  test("goes on from its retry when the whole list is retried", async () => {
    const { client, failed, down, finish, retry, log } = await setUp();
    const again = await retry(failed);
    const run = await finish();
    await expect(retry(again)).rejects.toThrow(`its list has ended; once ${run.run_id} has ended`);
    down.ship = false;
    const { result } = await (await client.runs.retry(run.run_id, dana)).result();
    expect([result.completed, count(log, "pay")]).toEqual([2, 2]);
  });
});

test("an item that is retried just as its list ends is counted or refused, never lost", async () => {
  const tried = new Set();
  const body = ({ n }, flow) => flow.step(n === 0 ? "ship" : "look", {}, { requiresApproval: n === 1 });
  let isDown = true;
  const ship = {
    run: (_, { runId }) => (isDown ? Promise.reject(new StepError("down", { acted: false })) : void tried.add(runId)),
  };
  const { world, client, settled } = await deployed(listOf(body, 2), { ship });
  const runs = await Promise.all(upTo(12).map(() => settled()));
  isDown = false;
  for (const [n, run] of runs.entries()) {
    const [failed] = await client.runs.list({ parent: run.run_id, status: "failed" });
    const [parked] = await client.runs.list({ parent: run.run_id, status: "waiting" });
    await client.approvals.approve((await client.runs.show(parked.run_id)).waiting_for[0].approval_id, dana);
    // Each round lets the list get a little further first.
    for (let trip = 0; trip < 3 * n; trip++) await client.runs.show(run.run_id);
    const retry = await client.runs.retry(failed.run_id, dana).catch(({ code }) => void expect(code).toBe("conflict"));
    expect((await world.result(run)).result.completed).toBe(retry ? 2 : 1);
    if (retry) await until(() => tried.has(retry.run_id));
  }
});
