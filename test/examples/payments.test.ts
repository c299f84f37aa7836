// The recipe in docs/guides/payments.md, as it is written there.
import { readFileSync } from "node:fs";
import { transformSync } from "esbuild";
import * as invoq from "invoq";
import { expect, onTestFinished, test, vi } from "vitest";
import * as zod from "zod";
import { kitOf } from "../support/kit.js";
import { step } from "../support/steps.js";
import { PaymentApi } from "./payment-api.js";

const [MINUTE, HOUR] = [60_000, 3_600_000];
const page = readFileSync(new URL("../../docs/guides/payments.md", import.meta.url), "utf8");
const [recipe, call] = page.match(/(?<=^```ts\n).*?(?=^```)/gms);

function load(env) {
  const module = {};
  const { code } = transformSync(recipe, { loader: "ts", format: "cjs" });
  new Function("module", "require", "process", code)(module, (name) => ({ invoq, zod })[name], { env });
  return module.exports.charge;
}

/** A run that reserves, charges and ships, and is rolled back if it fails. */
async function order({ pay = [], refund = [], search = [], crash, searchLagMs, ship = () => {} }) {
  const api = new PaymentApi(() => kit.clock.now().getTime());
  onTestFinished(() => api.close());
  api.faults = { payment_intents: [...pay], refunds: [...refund], "payment_intents/search": [...search] };
  api.searchLagMs = searchLagMs ?? api.searchLagMs;
  const charge = load({ STRIPE_URL: await api.start() });
  const charging = new Function("flow", "charge", "customer", "card", "cents", call.replace("await", "return"));
  const undone = [];
  const reserve = { id: "reserve", run() {}, compensate: () => void undone.push("reserve") };
  const shipping = { id: "ship", run: ship };
  const buy = invoq.defineWorkflow({
    id: "buy",
    onFail: "rollback",
    async run(_, flow) {
      await flow.step(reserve, {});
      const payment = await charging(flow, charge, "cus_1", "pm_1", 900);
      await flow.step(shipping, {});
      return payment;
    },
  });
  const project = { workflows: { other: [step("ship")] }, handlers: [reserve, charge, shipping, buy] };
  const { kit, seconds } = await kitOf(project, { crashes: crash ? { charge: crash } : {} });
  const now = vi.spyOn(Date, "now").mockImplementation(() => kit.clock.now().getTime());
  onTestFinished(() => now.mockRestore());
  return { api, kit, undone, run: await kit.invoke("buy"), minutes: () => seconds() / 60 };
}

test.each([
  ["nothing goes wrong", {}, 0],
  ["the worker is lost before the request", { crash: "before" }, 0],
  ["the worker is lost after it", { crash: "after" }, 2],
  ["the reply is lost", { pay: [{ drop: "reply" }] }, 2],
  ["the reply is lost, and search lags by an hour", { pay: [{ drop: "reply" }], searchLagMs: HOUR }, 62],
  [
    "the reply is lost, and search lags by more than it should",
    { pay: [{ drop: "reply" }], searchLagMs: 9 * HOUR },
    68,
  ],
  [
    "the reply is lost, and search is down",
    { pay: [{ drop: "reply" }], search: [{}, ...Array(9).fill({ refuse: 503 })] },
    6,
  ],
  ["the request is lost", { pay: [{ drop: "request" }] }, 68],
  ["search is down at first", { search: [{ refuse: 503 }] }, 2],
  ["a rate limit refuses it", { pay: [{ refuse: 429 }] }, 2],
  ["the payment takes two hours to process", { pay: [{ processingMs: 2 * HOUR }] }, 122],
  ["a 500 hides that it was paid", { pay: [{ status: 500, finishesInMs: 0 }] }, 2],
  ["it is paid three hours after a 500", { pay: [{ status: 500, finishesInMs: 3 * HOUR }] }, 183],
  ["that 500 is lost on its way", { pay: [{ status: 500, finishesInMs: 3 * HOUR, drop: "reply" }] }, 183],
])("the customer pays once, and nothing is undone, when %s", async (_, faults, withinMinutes) => {
  const { api, kit, run, undone, minutes } = await order(faults);
  expect(await run.result()).toMatchObject({ status: "completed", result: { id: "pi_0", status: "succeeded" } });
  expect(minutes()).toBeLessThanOrEqual(withinMinutes);
  await kit.clock.advance("2d");
  expect([api.taken, undone, await kit.inbox.list()]).toEqual([["paid"], [], []]);
});

test("a declined card fails the run at once, with nothing to refund", async () => {
  const { api, run, undone, minutes } = await order({ pay: [{ status: 402 }] });
  expect(await run.result()).toMatchObject({ error: { message: "Declined." }, rollback_status: "completed" });
  expect([api.taken, undone, minutes()]).toEqual([[], ["reserve"], 0]);
});

test("a 500 that is never finished waits for a person, and is paid once its key has lapsed", async () => {
  const { api, kit, run, undone } = await order({ pay: [{ status: 500 }] });
  await kit.clock.advance("2h");
  await kit.runs.resume(run.run_id, { notHappened: true });
  expect([(await run.settled()).status, api.payments.length]).toEqual(["suspended", 1]);
  await kit.clock.advance("23h");
  await kit.runs.resume(run.run_id, { notHappened: true });
  expect([(await run.result()).status, api.taken, undone]).toEqual(["completed", ["paid"], []]);
});

test("an attempt after the key has lapsed finds the payment that was made meanwhile", async () => {
  const { api, kit, run } = await order({ pay: [{ status: 500, finishesInMs: 30 * MINUTE }] });
  await run.settled();
  await kit.pause("buy");
  await kit.runs.resume(run.run_id, { notHappened: true });
  await kit.clock.advance("2d");
  expect((await kit.runs.show(run.run_id)).status).not.toBe("completed");
  await kit.resume("buy");
  expect([(await run.result()).status, api.taken]).toEqual(["completed", ["paid"]]);
});

test("a later failure refunds the payment, through a 500 and a lost reply", async () => {
  const ship = () => Promise.reject(new Error("Sold out."));
  const { api, run } = await order({ ship, refund: [{ status: 500 }, { drop: "reply" }] });
  expect([(await run.result()).rollback_status, api.taken]).toEqual(["completed", ["refunded"]]);
});

test.each([
  ["reply", ["refunded"]],
  ["request", []],
])("a run that is cancelled while its %s is lost leaves no payment", async (drop, taken) => {
  const { api, kit, run, undone } = await order({ pay: [{ drop }], searchLagMs: 10 * MINUTE });
  await run.settled();
  await kit.runs.cancel(run.run_id);
  await kit.clock.advance("2h");
  expect(await run.result()).toMatchObject({ error: { code: "F503" }, rollback_status: "completed" });
  expect([api.taken, undone]).toEqual([taken, ["reserve"]]);
});
