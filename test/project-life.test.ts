// A project's setup and teardown, its .env, and what init writes.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const project = { workflows: { w: [step("pay")] }, capabilities: { pay: { mutation: true } } };

async function withHooks(setup = "") {
  const world = await createWorld(project);
  const tell = (name) => `await fetch("${world.outside.url}/${name}", { method: "POST" });`;
  const hooks = `export async function setup() { ${tell("setup")} ${setup} }\nexport async function teardown() { ${tell("teardown")} }`;
  world.write("workers/handlers.mjs", `${readFileSync(join(world.dir, "workers/handlers.mjs"), "utf8")}\n${hooks}`);
  return world;
}

test("only a worker sets up, and it tears down after its last step", async () => {
  const world = await withHooks();
  for (const command of ["validate", "types", "publish"]) expect((await world.cli(command)).code).toBe(0);
  const run = await world.client.invoke("w");
  let release;
  world.outside.on("pay", () => new Promise((resolve) => (release = resolve)));
  const worker = await world.workerProcess();
  await world.outside.arrival("pay");
  worker.signal("SIGTERM");
  await until(async () => (await world.client.workers()).length === 0);
  expect(world.outside.log).toEqual(["setup", "pay"]);

  release({});
  expect([await worker.exited, world.outside.log]).toEqual([0, ["setup", "pay", "teardown"]]);
  expect((await run.result()).status).toBe("completed");
});

test("a worker whose setup fails says so, and publishes nothing", async () => {
  const world = await withHooks('throw new Error("The database is away.");');
  expect(await world.cli("worker")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/setup failed.*The database is away/),
  });
  expect([await world.client.workflows(), world.outside.log]).toEqual([[], ["setup"]]);
});

test("a worker that is stopped during its setup ends, and publishes nothing", async () => {
  const world = await withHooks();
  world.outside.hold("setup");
  const worker = world.spawn("worker");
  await world.outside.arrival("setup");
  expect([await worker.kill("SIGTERM"), await world.client.workflows()]).toEqual([0, []]);
});

test("createWorker takes both as options, and closes though teardown fails", async () => {
  const world = await createWorld(project);
  const calls = [];
  const worker = await world.worker({
    setup: () => calls.push("setup"),
    teardown: () => Promise.reject(new Error(String(calls.push("teardown")))),
  });
  await Promise.all([worker.close(), worker.close()]);
  expect(calls).toEqual(["setup", "teardown"]);
});

test.each([
  ["UTF-8", (text) => text],
  ["UTF-8 with a mark and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
  ["lines that end in CR", (text) => `OTHER=1\n${text}`.replaceAll("\n", "\r")],
  ["UTF-16", (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le")],
  ["which a line of spaces comes first", (text) => `A=1\n   \n${text}`],
  ["which a stray word comes first", (text) => `settings\n${text}`],
])("the command line reads a .env in %s, and the environment comes first", async (_, save) => {
  const world = await createWorld(project);
  await world.client.invoke("w");
  world.env = { INVOQ_NAMESPACE: undefined };
  world.write(".env", save(`INVOQ_NAMESPACE="${world.namespace}"\n# Not this one.\nREDIS_URL=redis://127.0.0.1:1\n`));
  expect((await world.cli("runs", "count")).stdout).toBe("1\n");
});

test("init gives a project its own namespace, in .env and in a Dockerfile, and keeps those that it has", async () => {
  const world = await createWorld();
  const read = (file) => readFileSync(join(world.dir, "Café Shop", file), "utf8");
  world.write("Café Shop/.dockerignore", "mine");
  await world.cli("init", "Café Shop");
  for (const file of [".env", "Dockerfile"]) expect(read(file)).toContain("INVOQ_NAMESPACE=cafe-shop\n");
  expect(read(".dockerignore")).toBe("mine");

  world.write("older/.env", "INVOQ_NAMESPACE=prod");
  await world.cli("init", "older");
  expect(read("../older/Dockerfile")).toContain("INVOQ_NAMESPACE=prod\n");
});
