import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createTestKit } from "invoq/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import handlers from "../../workers/handlers.js";
import { Ledger } from "../../workers/shop/ledger.js";

async function onboard(seats) {
  const data = mkdtempSync(join(tmpdir(), "invoq-onboarding-"));
  vi.stubEnv("EXAMPLE_DATA", data);
  onTestFinished(() => (vi.unstubAllEnvs(), rmSync(data, { recursive: true })));
  const kit = await createTestKit({ handlers });
  const run = await kit.invoke("onboard", { customer: "c7", seats });
  const ledgers = ["crm", "mailboxes", "billing", "reviews", "charges", "mails"];
  const counts = async () =>
    Object.fromEntries(
      await Promise.all(ledgers.map(async (name) => [name, (await new Ledger(name).entries()).length])),
    );
  return { kit, run, counts, check: (verdict) => kit.events.send("kyc.done", { customer: "c7", verdict }) };
}

test("a customer who is cleared at once is welcomed and charged", async () => {
  const { run, counts, check } = await onboard(3);
  await check("clear");
  expect(await run.result()).toMatchObject({ result: { cents: 2700 }, duration: "30000ms" });
  expect(await counts()).toEqual({ crm: 1, mailboxes: 1, billing: 1, reviews: 0, charges: 1, mails: 1 });
});

test("a slow one is reminded after a day, and a large charge waits for finance", async () => {
  const { kit, run, counts, check } = await onboard(200);
  await kit.clock.advance("23h");
  expect((await counts()).mails).toBe(0);
  await kit.clock.advance("2h");
  await check("unsure");
  const [approval] = (await run.settled()).approvals;
  expect([approval.role, approval.inputs.cents, (await counts()).charges]).toEqual(["finance", 144_000, 0]);
  await kit.clock.advance("7d");
  await kit.approvals.approve(approval.approval_id, { as: "dana" });
  expect((await run.result()).status).toBe("completed");
  expect(await counts()).toMatchObject({ reviews: 1, charges: 1, mails: 1 });
});

test("a verdict that nobody foresaw fails the run, and all is undone", async () => {
  const { run, counts, check } = await onboard(3);
  await check("on a list");
  expect(await run.result()).toMatchObject({
    error: { message: 'The identity check ended "on a list".' },
    rollback_status: "completed",
  });
  expect(Object.values(await counts())).toEqual([0, 0, 0, 0, 0, 0]);
});
