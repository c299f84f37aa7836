// These run in memory, with no Redis: node --test
import assert from "node:assert/strict";
import { test } from "node:test";
import { createTestKit } from "invoq/testing";

test("a refund waits for approval, and then pays", async () => {
  const kit = await createTestKit();
  const run = await kit.invoke("refund", { order: "A-1" });
  const { approvals, effects } = await run.settled();
  assert.deepEqual(effects, []);

  await kit.approvals.approve(approvals[0].approval_id, { as: "dana" });
  assert.equal((await run.result()).status, "completed");
});

test("when the courier fails, the call and the payment are undone", async () => {
  const kit = await createTestKit({
    approvals: { payout: { approve: "dana" } },
    agents: { courier: { call: () => Promise.reject(new Error("no van")) } },
  });
  const { effects } = await (await kit.invoke("refund", { order: "A-1" })).result();
  assert.deepEqual(
    effects.map(({ step, status }) => `${step} ${status}`),
    ["payout undone", "pickup undone"],
  );
});

test("wherever a worker is lost, the customer is paid once and the courier comes", async () => {
  const kit = await createTestKit({ approvals: { payout: { approve: "dana" } } });
  // The kit has taught Node to load TypeScript.
  const handlers = await import("../workers/handlers.ts");
  const payments = handlers.payments ?? handlers.default.payments; // the latter in a CommonJS project
  payments.clear();
  await kit.crashEverywhere("refund", { order: "A-1" }, ({ status }) => {
    assert.equal(status, "completed");
    // Ask the bank. The run's own record cannot show that a `reconcile` gave the wrong answer.
    assert.equal(payments.size, 1);
    payments.clear();
  });
});

test("an approval that nobody gives expires after a day", async () => {
  const kit = await createTestKit();
  const run = await kit.invoke("refund", { order: "A-1" });
  await kit.clock.advance("25h");
  assert.equal((await kit.runs.show(run.run_id)).error?.reason, "expired");
});
