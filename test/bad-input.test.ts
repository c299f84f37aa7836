// Each mistake gets one line with the cause and the fix, the right exit code, and leaves nothing behind.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync } from "node:fs";
import { createServer } from "node:net";
import { createClient, publish } from "invoq";
import { expect, onTestFinished, test, vi } from "vitest";
import { delegate, gated, step } from "./support/steps.js";
import { BIN, createWorld } from "./support/world.js";

const workflows = { refund: { inputs: { order: { type: "string", required: true } }, steps: [step("pay")] } };

function expectOneLine({ code, stderr }, expectedCode, text) {
  expect(stderr).toMatch(/^invoq: [^\n]+\n$/);
  expect(stderr).toContain(text);
  expect(code).toBe(expectedCode);
}

test.each([
  [["run", "refnud"], "did you mean 'refund'?"],
  [["run", "refund"], "needs the input 'order'"],
  [["run", "refund", "--input", "{order: 1}"], "--input cannot be read"],
  [["run", "refund", "--input", "[]"], "input must be an object"],
  [["run", "refund", "--input", "@missing.json"], "no such file"],
  [["run", "refund", "--input", '{"order": 12345678901234567890}'], "would be rounded"],
  [["run", "refund", "--timeout", "soon"], "Give seconds, or a duration"],
  [["rum", "refund"], "Did you mean"],
  [["runs", "show", "run_nothing"], "there is no run"],
  [["approvals", "approve", "\u001b[2J"], 'there is no approval "\\u001b[2J"'],
  [["runs", "list", "--namespace", "a{b}"], "is not a namespace"],
  [["runs", "list", "--redis", "localhost"], "is not a URL"],
])("invoq %j is bad usage", async (args, text) => {
  const world = await createWorld({ workflows });
  await world.worker();
  expectOneLine(await world.cli(...args), 2, text);
  expect(await world.client.runs.list()).toEqual([]);
});

test("an unknown agent is a failed call that sent nothing", async () => {
  const world = await createWorld({ agents: { courier: {} } });
  await world.worker();
  expectOneLine(
    await world.cli("agent", "invoke", "curier", "Book it"),
    1,
    "agent_not_found: the registry has no agent 'curier'; did you mean 'courier'?",
  );
  expect(world.outside.log).toEqual([]);
});

test.each([
  ["catalog/broken.yaml", "w:\n\tgoal: x\n", "broken.yaml:2:1: error INVOQ_INVALID_YAML"],
  [
    "catalog/registry.yaml",
    "agents:\n  - id: a\n    status: available\n    protocol: http\n    entry_point: nowhere\n",
    "registry.yaml:5:18",
  ],
  [
    "workers/handlers.mjs",
    "export default [{ id: 'pay', requiresAproval: true }];",
    "did you mean 'requiresApproval'?",
  ],
  ["workers/handlers.mjs", "\n\nnull.run;", "handlers.mjs:3:"],
  ["workers/handlers.mjs", "export default [", "cannot load workers/handlers.mjs"],
  ["workers/handlers.mjs", "export default [];", '"pay"'],
])("a worker refuses a broken %s, and publishes nothing", async (file, content, text) => {
  const world = await createWorld({ workflows });
  world.write(file, content);
  expectOneLine(await world.cli("worker"), 1, text);
  expect(await world.keys()).toEqual([]);
});

test.each([
  [{ lockDuration: "0s" }, {}, "lockDuration: must be from 200ms to 1d"],
  [{ lockDuration: "200d" }, {}, "lockDuration: must be from 200ms to 1d"],
  [{ queues: [] }, {}, "queues: name at least one queue"],
  [{}, { INVOQ_REPLICAS: "x" }, "replicas (INVOQ_REPLICAS): give a whole number, from 0 up"],
  [{}, { INVOQ_REPLICAS: "-1" }, "replicas (INVOQ_REPLICAS): give a whole number, from 0 up"],
  [
    { logger: undefined },
    { LOG_LEVEL: "loud" },
    "LOG_LEVEL: give one of trace, debug, info, warn, error, fatal, silent",
  ],
])("a worker refuses the options %j with the variables %j", async (options, variables, message) => {
  const world = await createWorld({ workflows });
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  await expect(world.worker(options)).rejects.toMatchObject({ code: "invalid_input", message });
});

test.each([[["run", "refund"]], [["approvals", "list"]], [["worker"]]])(
  "invoq %j says when Redis is out of reach",
  async (args) => {
    const world = await createWorld({ workflows });
    const doorman = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    await once(doorman, "listening");
    const address = `127.0.0.1:${doorman.address().port}`;

    const outcome = await world.cli(...args, "--redis", `redis://user:hunter2@${address}`);
    doorman.close();
    expectOneLine(outcome, 4, `cannot reach Redis at ${address}`);
    expect(outcome.stderr).not.toContain("hunter2");
  },
);

test("--input takes a file as Windows saves it, and standard input", async () => {
  const world = await createWorld({ workflows });
  await world.worker();
  world.write("my order.json", Buffer.from('\ufeff{"order": "Ä-1"}\r\n', "utf16le"));
  const fromFile = await world.cli("run", "refund", "--input", "@my order.json", "--id", "one", "--json");
  const piped = world.spawn("run", "refund", "--input", "-", "--id", "one", "--json");
  piped.stdin.end('{"order": "Ä-1"}');

  expect([fromFile.code, await piped.exited]).toEqual([0, 0]);
  expect(JSON.parse(piped.stdout).run_id).toBe(fromFile.json.run_id);
});

test("a misspelt option is refused, rather than taken for an absent one", async () => {
  const world = await createWorld({ workflows });
  const nearest = (name) => `did you mean '${name}'?`;
  await expect(world.worker({ replica: 1 })).rejects.toThrow(nearest("replicas"));
  await expect(publish({ ...world.connection, catalogue: "." })).rejects.toThrow(nearest("catalog"));
  await expect(world.client.invoke("refund", {}, { on_fail: "rollback" })).rejects.toThrow(nearest("onFail"));
  expect(() => world.client.subscribe({ group: "g", type: ["inbox"] }, () => {})).toThrow(nearest("types"));
  expect(() => createClient({ url: world.redisUrl })).toThrow("there is no option 'url'; there are redis, namespace");

  const { runs, rollbacks, inbox } = world.client;
  for (const [part, method] of [
    [runs, "retry"],
    [runs, "rollback"],
    [rollbacks, "retry"],
    [inbox, "ack"],
  ])
    await expect(part[method]("run_1", { by: "dana" })).rejects.toThrow("there is no option 'by'");
  const run = await world.client.invoke("refund", { order: "A-1" });
  await expect(runs.watch(run.run_id, () => {}, { untill: "settled" })).rejects.toThrow(nearest("until"));
});

test("an id stands only for its own kind, and any start of it will do", async () => {
  const world = await createWorld({ workflows: { w: [delegate("courier"), gated("pay")] }, agents: { courier: {} } });
  await world.worker();
  const { run_id, calls } = await world.run("w");
  const stem = run_id.slice("run_".length);
  const { approvals, rollbacks, runs, audit } = world.client;
  for (const refused of [
    () => approvals.approve(`msg_${stem}_0`),
    () => rollbacks.retry(`apr_${stem}_0`),
    () => runs.showCall(`undo_${stem}_0`),
  ])
    await expect(refused()).rejects.toMatchObject({ code: "not_found" });

  expect(await runs.showCall(`call_${stem.slice(0, 6)}`)).toEqual(calls[0]);
  expect((await audit.export({ run: run_id.slice(0, 10) }).next()).value).toMatchObject({
    type: "approval.requested",
    run_id,
  });
});

test("a compensate that would never be called is pointed out", async () => {
  const world = await createWorld({
    workflows: { w: [step("audit", { input: { event: {} } }), step("pay")] },
    capabilities: { audit: { compensate: true, idempotent: true }, pay: { compensate: true } },
  });
  const { json } = await world.cli("validate", "--json");
  expect(json).toMatchObject([{ code: "INVOQ_UNUSED_COMPENSATE", location: { step: 0 } }]);
});

test.runIf(existsSync("/dev/full"))("output that cannot be written fails the command", async () => {
  const { dir } = await createWorld({ workflows });
  const full = openSync("/dev/full", "w");
  onTestFinished(() => closeSync(full));
  const options = { cwd: dir, stdio: ["ignore", full, "pipe"], encoding: "utf8" };
  const { status: code, stderr } = spawnSync(process.execPath, [BIN, "validate"], options);
  expectOneLine({ code, stderr }, 1, "the output is incomplete");
});
