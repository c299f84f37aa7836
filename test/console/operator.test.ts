import { describe, expect, test } from "vitest";
import { gated, invoke, step, UNDOABLE } from "../support/steps.js";
import { until } from "../support/until.js";
import { hasNoChromium, useChromium } from "./support.js";

const refunding = {
  workflows: {
    refund: {
      inputs: ["order", "cents"],
      steps: [step("pay", { input: { order: "${order}", cents: "${cents}" } }), step("check")],
    },
  },
  capabilities: { pay: UNDOABLE },
};

describe.skipIf(hasNoChromium)("an operator", () => {
  const open = useChromium();

  test("goes from the first page to a cause's runs, retries them all, and is back to all being well", async () => {
    const { world, page, dialog, signIn, go, sees, button, confirm } = await open(refunding);
    await signIn();
    await sees("All is well");
    world.outside.fail("check");
    for (const order of ["A-1", "A-2"]) await world.run("refund", { order }, { id: `refund-${order}` });
    world.outside.on("check", {});
    await page.getByRole("link", { name: /refund · Handler error\s*2 runs/ }).click();
    await sees("refund-A-2");
    expect(page.url()).toContain("status=failed&workflow=refund&reason=handler_error&ended_since=1d");

    await confirm("Retry all…", "Retry 2 runs");
    await sees("2 runs retried, 0 refused", dialog);
    await button("Close").click();
    await page.getByRole("listitem").nth(1).getByText("retried").waitFor();
    await go("overview");
    await sees("All is well");
    expect(world.outside.all("pay")).toHaveLength(2);

    await confirm("Pause refund", "Pause");
    await sees("refund is paused", dialog);
    expect(await world.client.workflows()).toMatchObject([{ paused: true }]);
  });

  test("finds a list's failed items in one click, and each leads back", async () => {
    const items = Array.from({ length: 200 }, (_, n) => n);
    const work = { id: "work", run: ({ n }) => (n % 70 === 5 ? Promise.reject(new Error(`No ${n}.`)) : { n }) };
    const { world, page, signIn, go, sees } = await open({
      workflows: {
        list: [invoke("item", { "x-for-each": { items, as: "n", on_error: "continue", concurrency: 50 } })],
        item: { inputs: ["n"], steps: [step("work", { input: { n: "${n}" } })] },
      },
      handlers: [work],
    });
    const { run_id } = await world.run("list");
    await signIn();
    await go(`runs/${run_id}`);
    expect(await page.evaluate("document.documentElement.scrollHeight")).toBeLessThan(1000);
    await page.getByRole("link", { name: "3 failed" }).click();
    await sees("3 items");
    await page.getByRole("link", { name: /item 75/ }).click();
    await sees("No 75.");
    await page.getByRole("link", { name: "← Item 75 of this run" }).click();
    await page.getByRole("heading", { name: "list" }).waitFor();
  });

  test("sees both errors and which order each failed undo is for, and that a retry has mended it", async () => {
    const { world, page, dialog, signIn, go, sees, button, confirm } = await open(refunding);
    world.outside.fail("pay", "The card was declined.");
    world.outside.fail("undo pay", "The bank is closed.");
    const { run_id } = await world.run("refund", { order: "A-1", cents: 100 });
    await world.run("refund", { order: "A-2", cents: 200 });
    await signIn();
    await go(`runs/${run_id}`);
    expect(await page.getByRole("main").innerText()).toMatch(/The card was declined.*The bank is closed/s);
    await button(/^pay/).click();
    expect(await dialog.innerText()).toMatch(/The card was declined.*Order\s+A-1/s);

    await go("inbox");
    await page.getByRole("link", { name: "See undo" }).click();
    await page.getByRole("heading", { name: "Rollbacks" }).waitFor();
    expect(await page.getByRole("article").allInnerTexts()).toEqual([
      expect.stringMatching(/100\s+Order\s+A-1/),
      expect.stringMatching(/200\s+Order\s+A-2/),
    ]);
    world.outside.on("undo pay", {});
    await confirm("Retry…", "Retry the undo");
    await button("Close").click();
    await sees("Undone.", page.getByRole("article").first());
    await confirm("Resolve…", "Mark as resolved", "Phoned them");
    await sees("marked as resolved", dialog);

    await go(`runs/${run_id}`);
    expect(await page.getByRole("main").innerText()).toMatch(/^(?!.*could not be undone).*has since been dealt with/s);
    await go("inbox?all=true");
    expect(await page.getByRole("main").innerText()).toMatch(/^(?!.*needs a person).*dealt with/s);
  });

  test("acknowledges the alert that was read, and not one that came meanwhile", async () => {
    const { world, dialog, signIn, go, sees, button, confirm } = await open(refunding);
    world.outside.fail("check");
    await world.run("refund", { order: "A-1" });
    await signIn();
    await go("inbox");
    await button("Acknowledge…").hover();
    const { run_id } = await world.run("refund", { order: "A-2" });
    await sees("Show 1 new");
    await confirm("Acknowledge…", "Acknowledge");
    await sees("1 message acknowledged", dialog);
    expect(await world.client.inbox.list()).toMatchObject([{ run_id }]);
  });

  test("follows a run live, cancels it, and undoes what stands with a button", async () => {
    const { world, page, signIn, go, sees, button, confirm } = await open({
      workflows: { outer: [invoke("inner"), gated("ship")], inner: [step("pay")] },
      capabilities: { pay: UNDOABLE },
    });
    const release = world.outside.hold("pay");
    const run = await world.client.invoke("outer");
    await signIn();
    await go(`runs/${run.run_id}`);
    await button(/^pay running/).waitFor();
    release({});
    await sees("ship waits for an approval");
    await confirm("Cancel…", "Cancel the run");
    await button("Close").click();
    await confirm("Roll back…", "Roll back the run");
    await button("Close").click();
    await sees("All that it did has been undone");
    await button(/^undo pay completed/).waitFor();
    expect(await page.getByRole("main").innerText()).not.toContain("invoq runs");
  });

  test("is told what cannot be undone, and rolls back no more runs than were confirmed", async () => {
    const { world, dialog, signIn, go, sees, button } = await open({
      workflows: { w: [step("mail"), step("book"), gated("ship")] },
      capabilities: { mail: { mutation: true }, book: UNDOABLE },
    });
    const [older, newer] = [await world.run("w"), await world.run("w")];
    await world.client.runs.cancel(newer.run_id);
    await signIn();
    await go(`runs/${newer.run_id}`);
    await button("Roll back…").click();
    expect(await dialog.innerText()).toMatch(/To be undone\s+w › book\s+Cannot be undone\s+w › mail/);

    await go("runs?status=cancelled");
    await button("Roll back all…").click();
    await button("Roll back 1 run", dialog).waitFor();
    await world.client.runs.cancel(older.run_id);
    await world.client.runs.retry(newer.run_id);
    await button("Roll back 1 run", dialog).click();
    await sees("0 match now, not 1, so nothing was done", dialog);
    expect(await world.client.rollbacks.list()).toEqual([]);
    expect(world.outside.log).not.toContain("undo book");
  });

  test("is offered no Cancel for a run that has failed and is being undone", async () => {
    const { world, signIn, go, sees, button } = await open(refunding);
    world.outside.fail("check");
    world.outside.hold("undo pay");
    const { run_id } = await world.client.invoke("refund", {}, { onFail: "rollback" });
    await world.outside.arrival("undo pay");
    await signIn();
    await go(`runs/${run_id}`);
    await sees("being undone, so it cannot be cancelled");
    expect(await button("Cancel…").count()).toBe(0);
  });

  test("is told that no worker is alive, when the only one is killed during a step", async () => {
    const { world, worker, page, signIn, go, sees, button } = await open(refunding);
    await worker.close();
    world.outside.hold("pay");
    const doomed = await world.workerProcess();
    const { run_id } = await world.client.invoke("refund");
    await world.outside.arrival("pay");
    await signIn();
    await go(`runs/${run_id}`);
    await doomed.kill();
    await sees("No worker is alive. The run goes on");
    await button("pay no worker").waitFor();
    expect(await page.getByRole("main").innerText()).not.toContain("running");
  });

  test("goes back from a run to the same place in the list", async () => {
    const { world, page, signIn, go, sees } = await open(refunding);
    await world.client.invokeMany(Array.from({ length: 50 }, (_, n) => ({ workflow: "refund", id: `refund-${n}` })));
    await signIn();
    await go("runs");
    const row = page.getByRole("listitem").nth(40);
    await row.scrollIntoViewIfNeeded();
    const before = [await row.locator("bdi").first().innerText(), await row.boundingBox()];
    await row.click();
    await sees("Timeline");
    await world.run("refund");
    await page.goBack();
    await until(async () => (await page.getByText("Show 1 new").count()) > 0);
    expect([await row.locator("bdi").first().innerText(), await row.boundingBox()]).toEqual(before);
  });
});
