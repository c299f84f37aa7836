// The path of a decision in WebKit, through WebKitGTK's WebDriver.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../src/local-redis/ports.js";
import { findOnPath } from "../../src/local-redis/programs.js";
import { createServedWorld } from "../server/support.js";
import { until } from "../support/until.js";
import { paying } from "./support.js";

const isMissing = !findOnPath("WebKitWebDriver") || !findOnPath("Xvfb");
if (isMissing)
  process.stderr.write("The console's test in WebKit is skipped: it needs WebKitWebDriver and Xvfb on PATH.\n");

function start(command, args, env = {}) {
  const child = spawn(command, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(child, "exit");
  onTestFinished(() => (child.kill(), exited));
  return child;
}

async function startWebKit() {
  const [display] = await once(start("Xvfb", ["-displayfd", "1", "-nolisten", "tcp"]).stdout, "data");
  const port = await freePort();
  start("WebKitWebDriver", [`--port=${port}`], { DISPLAY: `:${String(display).trim()}` });
  const call = async (method, path, body?) =>
    (await (await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) })).json()).value;
  await until(() => call("GET", "/status").catch(() => false), "the driver");
  const { sessionId, message } = await call("POST", "/session", { capabilities: {} });
  if (!sessionId) throw new Error(message);
  onTestFinished(() => call("DELETE", `/session/${sessionId}`));
  return (path, body = {}) => call("POST", `/session/${sessionId}/${path}`, body);
}

test.skipIf(isMissing && process.env.CI !== "true")(
  "in WebKit, a request arrives live, and is approved through its dialog",
  async () => {
    const { world, url, as } = await createServedWorld({ workflows: { w: paying() } });
    await world.worker();
    const drive = await startWebKit();
    const find = (xpath) =>
      until(async () => {
        const found = await drive("element", { using: "xpath", value: xpath });
        return !found.error && Object.values(found)[0];
      }, xpath);
    const click = async (xpath) => expect(await drive(`element/${await find(xpath)}/click`)).toBeNull();

    await drive("url", { url: `${url}/#token=${(await as("dana", ["approve"])).token}` });
    await find("//p[.='Nothing waits for your approval.']");
    const run = await world.run("w", { order: "A-1" });
    await click("//a[.='Review']");
    await click("//button[.='Approve…']");
    await click("//dialog//button[.='Approve' and not(@disabled)]");
    await find("//dialog//p[contains(., 'Approved. The step')]");
    expect((await world.result(run)).status).toBe("completed");
  },
);
