import { expect, test } from "vitest";
import { deferred, gated, invoke, step } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const EFFECT = { mutation: true };

test("a nested run charges and parks a mail; after every worker is replaced, there is one charge and one mail", async () => {
  const world = await createWorld({
    workflows: {
      order: [invoke("bill")],
      bill: [step("charge"), deferred("mail", { input: { receipt: "${charge.receipt}" } })],
    },
    capabilities: { charge: EFFECT, mail: EFFECT },
  });
  world.outside.on("charge", { receipt: "R-1" });
  const before = await Promise.all([world.workerProcess(), world.workerProcess()]);
  const parked = await world.cli("run", "order", "--wait", "--json");
  expect(parked).toMatchObject({
    code: 3,
    json: { status: "deferred", waiting_for: [{ kind: "approval", step: "mail" }] },
  });

  await Promise.all(before.map((worker) => worker.kill()));
  const after = await world.workerProcess();
  const { json: items } = await world.cli("approvals", "list", "--json");
  expect(items).toMatchObject([
    { path: ["order", "bill"], step: "mail", shown: [{ receipt: "R-1" }], status: "pending" },
  ]);
  expect((await world.cli("approvals", "approve", items[0].approval_id)).code).toBe(0);

  expect((await world.result(parked.json)).status).toBe("completed");
  expect(world.outside.log).toEqual(["charge", "mail"]);
  expect(world.outside.all("mail")[0].pid).toBe(after.pid);
});

test("of 20 processes that approve at once one wins, the rest are told who, and the step runs once", async () => {
  const world = await createWorld({ workflows: { w: [deferred("pay")] }, capabilities: { pay: EFFECT } });
  await world.workerProcess();
  const run = await world.run("w");
  const { approval_id } = await world.approval();

  const attempts = await Promise.all(
    Array.from({ length: 20 }, (_, n) => world.cli("approvals", "approve", approval_id, "--as", `person ${n}.`)),
  );
  const winner = attempts.findIndex(({ code }) => code === 0);
  const refusals = attempts.filter((_, n) => n !== winner).map(({ code, stderr }) => [code, stderr]);
  expect(refusals).toEqual(
    Array(19).fill([2, `invoq: approval ${approval_id} was already approved by person ${winner}.\n`]),
  );
  expect((await world.result(run)).status).toBe("completed");
  expect(world.outside.log).toEqual(["pay"]);
});

test("a deferred nested run defers its invoke step and what depends on it, while independent steps run ahead", async () => {
  const world = await createWorld({
    workflows: {
      outer: [invoke("inner"), step("ahead"), step("after", { input: { paid: "${inner.result.pay}" } })],
      inner: [step("look"), deferred("pay")],
    },
  });
  await world.worker();
  const run = await world.run("outer");
  expect(run).toMatchObject({ status: "deferred", steps_executed: ["ahead"] });
  expect(world.outside.log).toEqual(["look", "ahead"]);

  await world.approve();
  expect((await world.result(run)).steps_executed).toEqual(["inner", "ahead", "after"]);
  expect(world.outside.log).toEqual(["look", "ahead", "pay", "after"]);
});

test("a gated step with no plan for absence waits in the same queue, and so do the steps after it", async () => {
  const world = await createWorld({ workflows: { w: [gated("pay"), step("after")] } });
  await world.worker();
  const run = await world.run("w");
  expect(run).toMatchObject({ status: "waiting", parked: true, steps_executed: [] });

  await world.approve();
  expect((await world.result(run)).status).toBe("completed");
  expect(world.outside.log).toEqual(["pay", "after"]);
});

test.each([gated, deferred])("a rejection fails the run with a reason that a program can read (%o)", async (gate) => {
  const world = await createWorld({ workflows: { outer: [invoke("inner")], inner: [gate("pay")] } });
  await world.worker();
  const run = await world.run("outer");
  const { approval_id } = await world.approval();
  expect((await world.cli("approvals", "reject", approval_id, "--as", "dana", "--reason", "Paid already")).code).toBe(
    0,
  );

  expect((await world.result(run)).error).toMatchObject({
    code: "R402",
    reason: "rejected",
    cause: { code: "F502", message: "rejected by dana: Paid already", step: "pay" },
  });
  expect(world.outside.log).toEqual([]);
});

test("a decision that comes while steps are still running ahead is applied when the run has parked", async () => {
  const world = await createWorld({ workflows: { w: [deferred("pay"), step("slow")] } });
  const release = world.outside.hold("slow");
  await world.worker();
  const run = await world.client.invoke("w");
  await world.outside.arrival("slow");
  expect((await world.approve()).status).toBe("approved");
  expect(world.outside.log).toEqual(["slow"]);

  release({});
  expect((await run.result()).status).toBe("completed");
  expect(world.outside.log).toEqual(["slow", "pay"]);
});

test("a second gated step is blocked behind the first, and then gets its own decision", async () => {
  const world = await createWorld({ workflows: { w: [deferred("pay"), deferred("mail")] } });
  await world.worker();
  const run = await world.run("w");
  const [pay, mail] = run.approvals;
  expect([pay.status, mail.status]).toEqual(["pending", "blocked"]);
  await expect(world.client.approvals.approve(mail.approval_id)).rejects.toThrow("waits behind another");

  await world.approve("pay");
  expect((await world.settled(run)).approvals.map(({ status }) => status)).toEqual(["approved", "pending"]);
  expect(world.outside.log).toEqual(["pay"]);
  await world.client.approvals.approve(mail.approval_id);
  expect((await world.result(run)).status).toBe("completed");
  expect(world.outside.log).toEqual(["pay", "mail"]);
});
