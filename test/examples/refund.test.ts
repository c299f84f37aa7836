import { expect, test } from "vitest";
import { until } from "../support/until.js";
import { approvalOf, createExample } from "./support.js";

const order = "A-1001";
const refund = (world, id, message) => world.client.invoke("refund", { order, message }, { id });

async function decide(world, run, verb) {
  await world.client.approvals[verb]((await approvalOf(world, run)).approval_id, { as: "dana" });
  return run.result();
}

/** What an application hears: how the run with each id ended. */
function listen(world) {
  const heard = new Map();
  world.client.subscribe({ group: "shop", types: ["run.ended"] }, (notice) => heard.set(notice.id, notice));
  return (id) => until(() => heard.get(id), `the end of ${id}`);
}

test("up to 100 EUR is paid at once, more waits for finance, and the application can tell a no from an outage", async () => {
  const { world, startWorker, ledger } = await createExample("refund.yaml");
  const endOf = listen(world);
  await startWorker();

  await refund(world, "small", "A seam is torn. 100 EUR back?");
  expect(await endOf("small")).toMatchObject({ status: "completed", error: null });
  const paid = [{ order, cents: 10_000 }];
  expect(await ledger("payouts")).toEqual(paid);

  const large = await refund(world, "large", "A seam is torn. 100.01 EUR back?");
  expect(await approvalOf(world, large)).toMatchObject({ step: "payout", role: "finance" });
  await decide(world, large, "reject");
  expect((await endOf("large")).error).toMatchObject({ code: "F502", reason: "rejected" });

  const vague = await refund(world, "vague", "A seam is torn.");
  expect((await decide(world, vague, "reject")).error.reason).toBe("rejected");

  world.outside.fail("send-mail");
  const outage = await refund(world, "outage", "20 EUR, please.");
  expect((await endOf("outage")).error).toMatchObject({ code: "R402", step: "mail" });
  expect((await endOf("outage")).error.reason).not.toBe("rejected");
  expect(await outage.result()).toMatchObject({ rollback_status: "completed" });

  expect(world.outside.all("after pay-out").map(({ input }) => input.cents)).toEqual([10_000, 2000]);
  expect(await ledger("payouts")).toEqual(paid);
  expect(await ledger("mails")).toEqual([
    { to: "mira@example.com", text: "Dear Mira Okafor, we have refunded 100.00 EUR." },
  ]);
});

test("an amount that is no number asks too, and is not paid even if finance says yes", async () => {
  const { world, startWorker, ledger } = await createExample("refund.yaml", {
    agents: { drafter: { read_only: true } },
  });
  await startWorker();
  for (const cents of [null, "half", "500"]) {
    world.outside.on("drafter", { cents, reply: "Done." });
    const ended = await decide(world, await refund(world, `drafted-${cents}`, "Money back, please."), "approve");
    expect(ended).toMatchObject({ status: "failed", error: { step: "payout" } });
  }
  expect([await ledger("payouts"), await ledger("mails")]).toEqual([[], []]);
});

test("when a worker is killed, a refund that had not paid goes on, and one that was paying is not paid again", async () => {
  const { world, startWorker, ledger } = await createExample("refund.yaml");
  const endOf = listen(world);
  const doomed = await startWorker();
  const waiting = await refund(world, "waiting", "A full refund, please.");
  await approvalOf(world, waiting);
  const releasePayout = world.outside.hold("after pay-out");
  const paying = await refund(world, "paying", "30 EUR, please.");
  await world.outside.arrival("after pay-out");
  const releaseLookUp = world.outside.hold("find-order");
  await refund(world, "looking", "40 EUR, please.");
  await world.outside.arrival("find-order", 3);
  expect(await ledger("payouts")).toEqual([{ order, cents: 3000 }]);

  await doomed.kill();
  releasePayout();
  releaseLookUp();
  await startWorker();
  await decide(world, waiting, "approve");

  expect([await endOf("waiting"), await endOf("looking"), await endOf("paying")]).toMatchObject([
    { status: "completed" },
    { status: "completed" },
    { status: "completed" },
  ]);
  expect((await paying.result()).rollback_status).toBeNull();
  expect(world.outside.all("pay-out")).toHaveLength(3);
  expect((await ledger("payouts")).map(({ cents }) => cents).sort((a, b) => a - b)).toEqual([3000, 4000, 13_390]);
  expect(await ledger("mails")).toHaveLength(3);
});
