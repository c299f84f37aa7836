// A worker inside somebody's program, with no options: a handler's uncaught errors are its step's, and the rest the host's.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const SLIPS = {
  "an exception": 'setTimeout(() => { throw new Error("Oops."); });',
  "a rejection": 'Promise.reject(new Error("Oops."));',
};
const slips = Object.entries(SLIPS);

const listeners = (then) => `for (const event of ["uncaughtException", "unhandledRejection"])
  process.on(event, (error) => { console.log(event, error.message); ${then} });`;

/** The host runs `host` on SIGUSR2, and the handler `bug` runs `handler`. */
async function startHost({ before = "", after = "", host = "", handler = "", flags = [], options = {} }) {
  const world = await createWorld({
    workflows: { w: [step("pay")], buggy: [step("bug")] },
    capabilities: { pay: UNDOABLE },
  });
  const file = world.write(
    "host.mjs",
    `import { setTimeout as sleep } from "node:timers/promises";
import { createWorker } from ${JSON.stringify(new URL("../dist/index.js", import.meta.url))};
import remote from "./workers/handlers.mjs";
const bug = { id: "bug", async run(_, ctx) { ${handler} await sleep(60_000, null, ctx); } };
${before}
const handlers = [...remote.filter(({ id }) => id !== "bug"), bug];
const worker = await createWorker({ ...${JSON.stringify({ ...world.connection, ...options })}, handlers });
process.on("SIGUSR2", async () => { ${host} });
${after}
console.log("ready");`,
  );
  const child = spawn(process.execPath, [...flags, file], { cwd: world.dir });
  onTestFinished(() => void child.kill("SIGKILL"));
  const said = { stdout: "", stderr: "" };
  for (const stream in said) child[stream].on("data", (text) => (said[stream] += text));
  const exited = once(child, "close").then(([code]) => code);
  await until(() => said.stdout.includes("ready"));

  /** Returns the way to let the effect end, and to see that it counts. */
  const startEffect = async () => {
    const release = world.outside.hold("pay");
    const run = await world.client.invoke("w");
    await world.outside.arrival("pay");
    return async () => {
      release({});
      expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["pay"]]);
    };
  };
  return { world, child, said, exited, startEffect };
}

const HOSTS = {
  "has no listeners": {},
  "exits on any error": { before: listeners("process.exit(7);") },
  "has a library that puts process.emit back": { before: "const { emit } = process;", after: "process.emit = emit;" },
};

test.each(slips.flatMap(([what, slip]) => Object.keys(HOSTS).map((host) => [what, host, slip])))(
  "%s of a handler fails its step alone, in a host that %s",
  async (_, host, handler) => {
    const { world, child, said, startEffect } = await startHost({ ...HOSTS[host], handler });
    const finish = await startEffect();
    expect((await world.run("buggy")).error.message).toBe("it left an error uncaught: Oops.");
    await finish();
    expect([child.exitCode, said.stdout]).toEqual([null, "ready\n"]);
  },
);

test.each([
  ["an exception", "uncaughtException"],
  ["a rejection", "unhandledRejection"],
])("%s of the host goes to its listener, once, and the worker goes on", async (what, event) => {
  const { world, child, said, startEffect } = await startHost({ before: listeners(""), host: SLIPS[what] });
  const finish = await startEffect();
  child.kill("SIGUSR2");
  await until(() => said.stdout.includes("Oops."));
  await finish();
  expect([(await world.run("w")).status, said.stdout]).toEqual(["completed", `ready\n${event} Oops.\n`]);
  expect(said.stderr).not.toContain("Oops.");
});

test.each(slips)("%s that the host does not listen for ends it, once its effect is stored", async (_, host) => {
  const { child, said, exited, startEffect } = await startHost({ host });
  const finish = await startEffect();
  child.kill("SIGUSR2");
  await until(() => /Error: Oops\.\n\s+at .*host\.mjs/.test(said.stderr));
  await finish();
  expect(await exited).toBe(1);
});

test("an effect that hangs does not keep such a host alive", async () => {
  const { child, exited, startEffect } = await startHost({ host: SLIPS["an exception"], options: { grace: "1h" } });
  await startEffect();
  child.kill("SIGUSR2");
  expect(await exited).toBe(1);
});

test.each([
  ["is idle", ""],
  ["has closed", "await worker.close();"],
])("Node itself ends a host whose worker %s", async (_, first) => {
  const { child, said, exited } = await startHost({ host: first + SLIPS["a rejection"] });
  child.kill("SIGUSR2");
  expect([await exited, said.stderr]).toEqual([1, expect.stringMatching(/Oops\..*Node\.js v/s)]);
});

test("Node's flag for the host's rejections still applies", async () => {
  const flags = ["--unhandled-rejections=warn"];
  const { world, child, said } = await startHost({ host: SLIPS["a rejection"], flags });
  child.kill("SIGUSR2");
  await until(() => said.stderr.includes("UnhandledPromiseRejectionWarning"));
  expect((await world.run("w")).status).toBe("completed");
});

test("with handleUncaught: false, a handler's error is the host's too", async () => {
  const { world, exited } = await startHost({ handler: SLIPS["an exception"], options: { handleUncaught: false } });
  await world.client.invoke("buggy");
  expect(await exited).toBe(1);
});
