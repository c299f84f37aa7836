import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { findOnPath } from "../../src/local-redis/programs.js";
import { gated, invoke, step } from "../support/steps.js";
import { createServedWorld, RIGHTS } from "./support.js";

const executablePath = findOnPath("chromium", "chromium-browser", "google-chrome");
const skipped = !executablePath && process.env.CI !== "true";
if (skipped) process.stderr.write("The console's tests are skipped: there is no chromium on PATH.\n");

const PHONE = { width: 360, height: 740 };
const PAYING = { inputs: ["order"], steps: [gated("pay", { input: { order: "${order}" } })] };

describe.skipIf(skipped)("the console, in Chromium", () => {
  let browser;
  beforeAll(async () => {
    if (!executablePath) throw new Error("CI has to test the console, and there is no chromium on PATH.");
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  });
  afterAll(() => browser?.close());

  /** A tab on a served world. The test fails on a script error, a breach of the CSP, or a request to elsewhere. */
  async function createConsole(project, viewport = { width: 1100, height: 800 }) {
    const { world, url, as } = await createServedWorld(project);
    await world.worker();
    const page = await browser.newPage({ viewport });
    page.setDefaultTimeout(15_000);
    const faults = [];
    page.on("pageerror", ({ message }) => faults.push(message));
    page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on(
      "request",
      (sent) => (!sent.url().startsWith(url) || sent.url().includes("invoq_")) && faults.push(sent.url()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    async function signIn(name = "dana", rights = RIGHTS) {
      await page.goto(`${url}/#token=${(await as(name, rights)).token}`);
      await page.getByRole("heading", { name: "Approvals" }).waitFor();
    }
    const button = (name, within = page) => within.getByRole("button", { name, exact: true });
    return { world, url, as, page, signIn, button };
  }

  test("an approver decides by keyboard alone, and neither a new item nor a second Enter gets in the way", async () => {
    const { world, page, signIn } = await createConsole({ workflows: { w: PAYING } });
    const run = await world.run("w", { order: "A-1" }, { as: "shop" });
    await signIn("dana", ["approve"]);
    expect(page.url()).not.toContain("token");
    expect(await page.getByRole("navigation", { name: "Sections" }).innerText()).toBe("Approvals");
    expect(await page.getByRole("article").innerText()).toMatch(/w › pay.*Do pay\..*by shop.*order.*A-1/s);

    while ((await page.locator("input:focus").count()) === 0) await page.keyboard.press("Tab");
    await page.keyboard.type("Receipt");
    await page.keyboard.press("Enter");
    await world.run("w", { order: "A-2" });
    await page.getByText("A-2").waitFor();
    await page.keyboard.type(" seen");
    await page.keyboard.press("Tab");
    const [sent] = await Promise.all([page.waitForRequest(/\/approve$/), page.keyboard.press("Enter")]);
    await page.getByText("approved by dana").waitFor();
    await page.keyboard.press("Enter");

    const { status, approvals } = await world.result(run);
    expect(status).toBe("completed");
    expect(approvals[0].votes).toMatchObject([{ by: "dana", note: "Receipt seen", via: "http" }]);
    expect(sent.postDataJSON().digest).toBe(approvals[0].digest);
    expect(await page.locator("article:focus").innerText()).toContain("A-1");
    expect(await world.client.approvals.list()).toMatchObject([{ inputs: { order: "A-2" } }]);
  });

  test("an item says what waits behind it and where its inputs came from, and its requester is not offered Approve", async () => {
    const pay = gated("pay", { input: { order: "${order}" }, "x-forbid-self": true });
    const { world, page, signIn } = await createConsole({
      workflows: { w: { ...PAYING, steps: [pay, step("mail")] } },
    });
    await world.run("w", { order: "A-1" }, { as: "dana" });
    await signIn("dana");
    const card = page.getByRole("article");
    expect(await card.innerText()).toMatch(/Holds up\s+mail.*from \$\{order\}.*someone else has to approve/s);
    expect(await card.getByRole("button").allInnerTexts()).toEqual(["Reject"]);
  });

  test("A11: escapes, HTML and a right-to-left override are shown as inert text", async () => {
    const { world, page, signIn } = await createConsole({ workflows: { w: PAYING } });
    const html = `<img src=x onerror="document.title='run'"><b>bold</b>`;
    await world.run("w", { order: { "ke\u200by": `\u001b[2J${html}\u202egpj.exe` } }, { as: "<i>eve</i>\u202e" });
    await signIn();
    const text = await page.getByRole("article").textContent();
    for (const shown of [`U+001B[2J${html}U+202Egpj.exe`, "keU+200By", "<i>eve</i>U+202E"])
      expect(text).toContain(shown);
    expect(text).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    expect(await page.locator("main :is(img, b, i)").count()).toBe(0);
    expect(await page.title()).toBe("Approvals · invoq");
  });

  test("on a phone, long values fit the screen on every page, and a step can be rejected", async () => {
    const { world, page, signIn, button } = await createConsole({ workflows: { w: PAYING } }, PHONE);
    const order = { link: "x".repeat(300), lines: [{ deep: { deeper: { deepest: "y".repeat(80) } } }] };
    const run = await world.run("w", { order }, { as: "z".repeat(80) });
    const width = () => page.evaluate("document.documentElement.scrollWidth");
    await signIn();
    expect(await width()).toBe(PHONE.width);
    expect((await button("Reject").boundingBox()).height).toBeGreaterThanOrEqual(44);

    await page.getByRole("textbox").fill("Wrong order");
    await button("Reject").click();
    expect((await world.result(run)).error.message).toContain("Wrong order");
    await page.getByRole("link", { name: "Runs" }).click();
    await page.getByRole("heading", { name: "Runs" }).waitFor();
    expect(await width()).toBe(PHONE.width);
    await page.getByRole("link", { name: "w", exact: true }).click();
    await page.getByText("Trace", { exact: true }).click();
    expect(await width()).toBe(PHONE.width);
  });

  test("a run's tree follows it live, and the run can be cancelled", async () => {
    const { world, url, page, signIn, button } = await createConsole({
      workflows: { outer: [invoke("inner"), gated("ship")], inner: [step("pack")] },
    });
    const release = world.outside.hold("pack");
    const run = await world.client.invoke("outer");
    await signIn();
    await page.goto(`${url}/#/runs/${run.run_id}`);
    const nested = page.locator(".tree ol ol");
    await nested.getByText("pack running").waitFor();

    release({});
    await nested.getByText("pack completed").waitFor();
    await page.getByText("ship waits for an approval").waitFor();
    page.once("dialog", (dialog) => dialog.accept());
    await button("Cancel run").click();
    await page.getByRole("heading", { name: "outer cancelled" }).waitFor();
    expect((await run.result()).error.message).toContain("dana");
  });

  test("an operator acknowledges an alert, and resolves a rollback once there is a note", async () => {
    const { world, page, signIn, button } = await createConsole({ agents: { courier: {} } });
    world.outside.fail("courier");
    world.outside.fail("undo courier");
    const call = await (await world.client.invokeAgent("courier", "Book.")).result();
    await signIn("olga", ["operate"]);
    await page.getByRole("link", { name: "Inbox" }).click();
    await button("Acknowledge").click();
    await page.getByText("The inbox is empty.").waitFor();

    await page.getByRole("link", { name: "Rollbacks" }).click();
    await button("Mark resolved").click();
    await page.getByRole("status").getByText("say what was done").waitFor();
    await page.getByRole("textbox").fill("Phoned them");
    await button("Mark resolved").click();
    await page.getByText("No rollback is open.").waitFor();
    expect((await world.client.runs.show(call.run_id)).rollback_status).toBe("resolved");
  });

  test("it asks for a token, says when the server is gone, and shows nothing once the token is revoked", async () => {
    const { world, url, as, page } = await createConsole({ workflows: { w: PAYING } });
    await world.run("w", { order: "A-1" });
    await page.goto(url);
    await page.getByLabel("Token").fill("wrong ☃");
    await page.keyboard.press("Enter");
    await page.getByText("unknown or revoked").waitFor();
    await page.getByLabel("Token").fill((await as("dana")).token);
    await page.keyboard.press("Enter");
    await page.getByText("A-1").waitFor();

    await page.context().setOffline(true);
    await page.getByText("may be out of date").waitFor();
    await world.client.tokens.revoke((await world.client.tokens.list())[0].id);
    await page.context().setOffline(false);
    await page.getByText("unknown or revoked").waitFor();
    expect(await page.content()).not.toContain("A-1");
  });
});
