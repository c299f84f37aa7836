import { describe, expect, test } from "vitest";
import { askForTheLastTime, suspending } from "../support/suspensions.js";
import { hasNoChromium, PHONE, useChromium } from "./support.js";

describe.skipIf(hasNoChromium)("suspended runs", () => {
  const open = useChromium();

  test("are on the first page by their cause, and are resumed together", async () => {
    const { world, page, dialog, signIn, go, sees, button, confirm } = await open(suspending().project);
    await world.run("bill");
    await world.run("ship");
    await world.reaches(await world.client.invoke("nightly"), ({ suspension }) => suspension?.message.startsWith("2"));
    await world.client.inbox.ackAll();
    await signIn();
    await sees("5 runs suspended");
    expect(await page.getByRole("main").innerText()).not.toContain("All is well");

    await page.getByRole("link", { name: /bill · Workflow error\s*2 items/ }).click();
    await sees("Workflow error at bill");
    await confirm("Resume all…", "Resume 2 runs");
    await sees("2 runs resumed, 0 refused", dialog);
    await button("Close").click();

    await go("runs?status=suspended&workflow=bill");
    await page.getByRole("listitem").getByRole("link").click();
    await sees("TypeError: total is not a function");
    await sees("It goes on by itself once a worker has code that fits");
    await confirm("Resume…", "Resume the run");
    await sees("The run goes on", dialog);
  });

  test("take a person's word on whether a step has happened", async () => {
    const { state, project } = suspending();
    const { world, page, dialog, signIn, go, sees, button, confirm, violations } = await open(project, PHONE);
    const run = await world.client.invoke("transfer");
    await askForTheLastTime(world, run);
    await signIn();
    await go(`runs/${run.run_id}`);
    await sees("Find out whether the step has happened");
    expect(await page.getByRole("main").innerText()).not.toContain("invoq runs");
    expect(await violations()).toEqual([]);
    await confirm("It did not happen…", "Try it again");
    await sees("The step goes on", dialog);
    await button("Close").click();

    const [{ id }] = (await askForTheLastTime(world, run)).waiting_for;
    await button("It happened…", page.locator(`[data-key="${id}"]`)).click();
    await dialog.getByRole("textbox").fill("W-1");
    await button("Review…").click();
    await sees("That is not JSON", dialog);
    await sees(state.key, dialog);
    await dialog.getByRole("textbox").fill('"W-1"');
    await confirm("Review…", "Go on with this output");
    expect(await run.result()).toMatchObject({ status: "completed", result: { wire: "W-1" } });
    expect(state.log).toEqual(["pay", "wire", "wire"]);
  });
});
