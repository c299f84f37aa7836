import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createTestKit } from "invoq/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { Ledger } from "../../workers/shop/ledger.js";
import handlers from "../../workers/subscription/handlers.js";
import { mail } from "../../workers/subscription/services.js";
import { subscription } from "../../workers/subscription/subscription.js";

async function subscribe(options = {}) {
  const data = mkdtempSync(join(tmpdir(), "invoq-subscription-"));
  vi.stubEnv("EXAMPLE_DATA", data);
  onTestFinished(() => (vi.unstubAllEnvs(), rmSync(data, { recursive: true })));
  const catalog = data;
  const kit = await createTestKit({ catalog, handlers, now: new Date("2030-01-17T09:00:00Z"), ...options });
  const run = await kit.invoke("subscription", { customer: "c7", plan: "solo" }, { id: "sub-c7" });
  const cards = new Ledger("declined-cards");
  return {
    kit,
    run,
    goTo: (date) => kit.clock.set(new Date(date)),
    decline: () => cards.add("c7", { customer: "c7" }),
    mendCard: () => cards.remove("c7"),
    payments: async () => (await new Ledger("payments").entries()).sort((a, b) => a.month - b.month),
    mails: async (word) => (await new Ledger("mails").entries()).filter(({ text }) => text.includes(word)).length,
    access: async () => (await new Ledger("access").entries())[0].plan,
  };
}

test("five years of a subscription, with a new plan, a declined card, a deploy and a cancel", async () => {
  const { kit, run, goTo, decline, mendCard, payments, mails, access } = await subscribe();
  await goTo("2030-01-31T08:59Z");
  expect([await payments(), await access()]).toEqual([[], "solo"]);

  await goTo("2031-01-15");
  await kit.runs.send("sub-c7", "plan", { plan: "team" });
  await goTo("2031-06-15");
  await decline();
  await goTo("2031-07-05");
  await mendCard();
  expect([await mails("declined"), await access()]).toEqual([2, "team"]);

  await goTo("2032-06-15");
  const withReceipts = {
    ...subscription,
    version: 2,
    async run(input, flow) {
      await flow.step(mail, { customer: input.customer, text: `Your receipt for month ${input.monthsPaid}.` });
      return subscription.run(input, flow);
    },
  };
  const withoutOld = [withReceipts, ...handlers.slice(1)];
  expect(await kit.validateRuns({ handlers: withoutOld })).toMatchObject({ ok: false, causes: [{ count: 1 }] });
  await kit.deploy({ handlers: [...withoutOld, subscription] });
  await goTo("2032-07-15");
  expect(await kit.runs.count({ workflow: "subscription", codeVersion: 1 })).toBe(0);
  expect(await kit.validateRuns({ handlers: withoutOld })).toMatchObject({ ok: true, checked: 1 });
  await kit.deploy({ handlers: withoutOld });

  await goTo("2035-01-10");
  await kit.runs.send("sub-c7", "cancel", { why: "We are closing." });
  await goTo("2035-01-30");
  expect(await access()).toBe("team");
  expect(await run.result()).toMatchObject({
    result: { reason: "cancelled", monthsPaid: 60 },
    ended_at: "2035-01-31T09:00:00.000Z",
  });
  expect((await payments()).map(({ month, cents }) => [month, cents])).toEqual(
    Array.from({ length: 60 }, (_, n) => [n + 1, n < 12 ? 900 : 4900]),
  );
  expect([await mails("receipt"), await access(), await kit.inbox.list()]).toEqual([31, null, []]);
});

test("a card that stays declined ends it after two weeks", async () => {
  const { run, decline, mails, access } = await subscribe();
  await decline();
  const { result, ended_at } = await run.result();
  expect([result, ended_at.slice(0, 10)]).toEqual([{ reason: "unpaid", monthsPaid: 0 }, "2030-02-14"]);
  expect([await mails("declined"), await access()]).toEqual([4, null]);
});

test.each(["before", "after"])("a worker that is lost %s the charge leads to one payment", async (when) => {
  const { kit, run, goTo, payments } = await subscribe({ crashes: { "charge-card": when } });
  await goTo("2030-01-31T09:00:00.001Z");
  await kit.runs.send("sub-c7", "cancel");
  expect((await run.result()).result).toEqual({ reason: "cancelled", monthsPaid: 1 });
  expect(await payments()).toHaveLength(1);
});
