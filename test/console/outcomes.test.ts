// The console never says that something is so when it is not.
import { describe, expect, test } from "vitest";
import { gated, invoke, onError, step } from "../support/steps.js";
import { hasNoChromium, PHONE, useChromium } from "./support.js";

const refunding = {
  workflows: {
    w: [gated("pay", { purpose: "Pay the customer back.", input: { cents: 12_000 }, "x-editable": ["cents"] })],
  },
};
const busy = { status: 429, json: { error: { code: "rate_limited", message: "too many requests" } } };
const loseReply = (route) => route.fetch().then(() => route.abort());

/** Not with `times: 1`, which changes the routes while the page has requests on their way. */
function routeVotes(page, first, later = (route) => route.continue()) {
  let votes = 0;
  return page.route("**/approve", (route) => (votes++ === 0 ? first(route) : later(route)));
}

describe.skipIf(hasNoChromium)("an approver", () => {
  const open = useChromium();

  /** On the page of a request for 12,000 cents, reached from the list. */
  async function reviewing() {
    const tab = await open(refunding, PHONE);
    const { world, page, dialog, button } = tab;
    const run = await world.run("w");
    await tab.signIn("dana", ["approve"]);
    await page.getByRole("link", { name: "Review" }).click();
    async function edit(text) {
      await button("Edit…").click();
      await dialog.getByLabel("Cents").fill(text);
      await button("Review…").click();
    }
    const paid = async () => (await world.result(run), world.outside.all("pay").map(({ input }) => input.cents));
    return { ...tab, id: run.approvals[0].approval_id, edit, paid, outcome: dialog.getByRole("status") };
  }

  test.each(["dana", "lee"])("is told that an edit did not count, when %s has approved the old amount", async (as) => {
    const { world, id, edit, button, sees, outcome, paid } = await reviewing();
    await edit("8000");
    await world.client.approvals.approve(id, { as });
    await button("Approve with changes").click();
    await sees(/Your change did not count.*Cents is 12000/, outcome);
    expect(await paid()).toEqual([12_000]);
  });

  test("is told that an approval did not count, after their own edit in another tab", async () => {
    const { world, id, dialog, button, sees, outcome } = await reviewing();
    await button("Approve…").click();
    await world.client.approvals.approve(id, { as: "dana", set: { cents: 8000 } });
    await button("Approve", dialog).click();
    await sees(/did not count.*Cents is 8000/, outcome);
  });

  test("is told that an edit has counted though its reply was lost, and finds the new amount in the list", async () => {
    const { page, edit, button, sees, outcome, paid } = await reviewing();
    await routeVotes(page, loseReply);
    await edit("8000");
    await button("Approve with changes").click();
    await sees(/^Approved/, outcome);
    expect(await paid()).toEqual([8000]);

    await page.goBack();
    await sees(/^approved/, page.getByRole("article"));
    expect(await page.getByRole("article").innerText()).toMatch(/^(?!.*12000).*approved with changes.*Cents\s+8000/s);
  });

  test("is not told that a vote was refused, when the server is busy before it and after it", async () => {
    const { page, confirm, sees, outcome, paid } = await reviewing();
    // The routes do not change while the page has requests on their way.
    let votes = 0;
    await page.route("**/approve", (route) => (votes++ === 0 ? route.fulfill(busy) : route.continue()));
    await page.route(/approvals\/apr_\w+$/, (route) => (votes > 0 ? route.fulfill(busy) : route.continue()));
    await confirm("Approve…", "Approve");
    await sees("not known yet, since the server is busy", outcome);
    await sees("Your approval is recorded", outcome);
    expect(await paid()).toEqual([12_000]);
  });

  test("is not told that a vote was refused, when its reply is lost and the token is revoked", async () => {
    const { page, confirm, sees, outcome, paid } = await reviewing();
    const revoked = { status: 401, json: { error: { message: "that token is revoked" } } };
    await routeVotes(page, loseReply, (route) => route.fulfill(revoked));
    await confirm("Approve…", "Approve");
    await sees("this may have been done", outcome);
    expect(await paid()).toEqual([12_000]);
  });

  test("is asked what a number means, and sees the old value beside the new", async () => {
    const { dialog, edit, button, sees, outcome, violations } = await reviewing();
    await edit("8.000");
    await sees("does 8.000 mean 8000 or 8?", outcome);
    for (const [text, answer] of [
      ["8,125", "Write either 8125 or 8.1250"],
      ["1e999", "digits and a point only"],
      ["9007199254740993", "too many digits"],
      ["null", "digits and a point only"],
    ]) {
      await dialog.getByLabel("Cents").fill(text);
      await button("Review…").click();
      expect(await outcome.innerText()).toContain(answer);
    }
    await dialog.getByLabel("Cents").fill("8.1250");
    await button("Review…").click();
    expect(await dialog.innerText()).toMatch(/Your changes\s+Cents\s+Before\s+12000\s+Now\s+8.125\s/);
    expect(await violations()).toEqual([]);
  });
});

describe.skipIf(hasNoChromium)("a list of runs", () => {
  const open = useChromium();

  test("cancels nothing by a filter that has been changed but not searched", async () => {
    const { world, page, dialog, signIn, go, sees, button, confirm } = await open({
      workflows: { a: [gated("pay")], b: [gated("pay")] },
    });
    for (const name of ["a", "b", "b"]) await world.run(name);
    await signIn();
    await go("runs?status=waiting");
    await page.getByLabel("Workflow").selectOption("a");
    await button("Cancel all…").click();
    await sees("You have changed the filter", dialog);
    await button("Search", dialog).click();
    await sees(/^1 run$/);

    await confirm("Cancel all…", "Cancel 1 run");
    await sees("1 run cancelled", dialog);
    expect(await world.client.runs.list({ status: "cancelled" })).toMatchObject([{ workflow: "a" }]);
  });

  test("is reached from the overview for a run that has escalated", async () => {
    const steps = [step("check", onError("escalate", { goto_step: "page" })), invoke("page", { handler: true })];
    const { world, page, signIn, sees } = await open({ workflows: { w: steps, page: [step("ring")] } });
    world.outside.fail("check");
    const { run_id } = await world.run("w");
    await signIn();
    await sees("1 run escalated in the last day");
    await page.getByRole("link", { name: /w · Escalated/ }).click();
    await sees(run_id);
  });

  test("retries no older run that has failed since it was drawn", async () => {
    const { world, signIn, go, sees, button, dialog } = await open({
      workflows: { a: [gated("pay")], b: [step("look")] },
    });
    world.outside.fail("look");
    for (const name of ["a", "b"]) await world.run(name);
    await signIn();
    await go("runs?status=failed");
    await world.reject();
    await sees("Show 1 new");
    await button("Retry all…").click();
    expect(await button(/^Retry \d/, dialog).innerText()).toBe("Retry 1 run");
  });

  test("tells a requester who rejected a step that was skipped, and why", async () => {
    const steps = [gated("pay", { purpose: "Pay the customer back.", "x-on-reject": "skip" }), step("tell")];
    const { world, page, as, signIn, sees, violations } = await open({ workflows: { w: steps } }, PHONE);
    const { body: run } = await (await as("shop", ["enqueue"])).post("/v1/runs", { workflow: "w" });
    const { approval_id } = await world.approval();
    await world.client.approvals.reject(approval_id, { as: "dana", reason: "Refunded last week." });
    expect(await world.result(run)).toMatchObject({ status: "completed", unapproved: 1 });

    await signIn("shop", ["enqueue"]);
    await page.getByRole("link", { name: /completed\s*1 step not approved/ }).click();
    await sees(/Not done: Pay the customer back.\s*Rejected by dana: Refunded last week./);
    expect([await page.locator("main :is(.title .good, .banner.good)").count(), await violations()]).toEqual([0, []]);
    expect((await world.cli("runs", "show", run.run_id)).stdout).toMatch(/pay +rejected by dana: Refunded last week/);
  });
});
