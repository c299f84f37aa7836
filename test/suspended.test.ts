// What an operator sees of a suspended run, and does about it, on the command line and in the library.
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { step } from "./support/steps.js";
import { askForTheLastTime, suspending } from "./support/suspensions.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

async function setUp() {
  const { state, project } = suspending();
  const world = await createWorld(project);
  await world.worker();
  return { world, state, runs: world.client.runs };
}

test("a wait for a suspended run ends with exit code 3 and the remedy, and an output has it go on", async () => {
  const { world, state } = await setUp();
  const waited = await world.cli("run", "ship", "--id", "s", "--wait");
  expect(waited.code).toBe(3);
  expect(waited.stdout).toMatch(
    /ship {2}suspended.*! label .*suspended; it has succeeded.*stands +ship > label.*--output JSON/s,
  );
  expect((await world.cli("runs", "watch", "s")).code).toBe(3);
  expect((await world.cli("runs", "list")).stdout).toMatch(/ship +suspended +invalid_output/);
  expect((await world.cli("runs", "steps", "s")).stdout).toMatch(
    /Output +"Sent\.".*label {2}suspended.*Why +it has succeeded/s,
  );

  expect(await world.cli("runs", "resume", "s", "--output", '{"code": 8}')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("code"),
  });
  const resumed = await world.cli("runs", "resume", "s", "--output", '{"code": "L-7"}', "--as", "dana", "--wait");
  expect(resumed).toMatchObject({ code: 0, stdout: expect.stringMatching(/✓ label .*happened, says dana/) });
  expect(state.log).toEqual(["pay", "label"]);
});

test("a step whose outcome is unknown says so while it is asked about, and is tried again on a person's word", async () => {
  const { world, state, runs } = await setUp();
  const run = await world.client.invoke("transfer");
  await world.reaches(run, ({ waiting_for }) => waiting_for[0]?.kind === "outcome");
  expect((await runs.steps(run.run_id))[1]).toMatchObject({
    status: "waiting",
    note: expect.stringMatching(/asking.*500/),
  });
  expect((await world.cli("runs", "show", run.run_id)).stdout).toMatch(
    /wire .*whether it happened.*unknown +transfer > wire/s,
  );

  expect(await askForTheLastTime(world, run)).toMatchObject({
    suspension: { step: "wire", reason: "outcome_unknown" },
    waiting_for: [{ idempotency_key: state.key }],
  });
  state.isBankDown = false;
  const { json } = await world.cli(
    "runs",
    "resume",
    run.run_id,
    "--not-happened",
    "--step",
    "wire",
    "--wait",
    "--json",
  );
  expect(json).toMatchObject({ status: "completed", result: { wire: { id: "W-2" } } });
  expect(json).not.toHaveProperty("suspension");
  expect((await runs.steps(run.run_id)).map(({ status, note }) => note ?? status)).toEqual(["completed", "completed"]);
});

test("suspended steps of one name are told apart by their inputs", async () => {
  const { world, runs } = await setUp();
  const { run_id } = await world.run("labels");
  const { stdout } = await world.cli("runs", "show", run_id);
  const [, step] = /Input +\{"n":2\}.*?--step '(.*?)'/s.exec(stdout);
  await runs.resume(run_id, { step, output: { code: "L-2" } });
  expect(await runs.steps(run_id)).toMatchObject([
    { status: "suspended" },
    { input: { n: 2 }, output: { code: "L-2" } },
  ]);
});

test("doctor names each cause once, and a filter finds, resumes or cancels the runs of one cause", async () => {
  const { world, state, runs } = await setUp();
  const [first, second] = [await world.run("bill"), await world.run("bill")];
  await world.run("ship");
  const findings = async () => (await world.client.doctor()).filter(({ check }) => check === "suspended");
  expect(await findings()).toMatchObject([
    {
      severity: "error",
      message: expect.stringMatching(/^2 runs of 'bill'.*TypeError/),
      fix: expect.stringContaining(first.run_id),
    },
    { severity: "error", message: expect.stringMatching(/^1 run of 'ship'/) },
  ]);
  expect(await runs.count({ status: "suspended" })).toBe(3);
  expect(await runs.count({ status: "suspended", reason: "workflow_error" })).toBe(2);
  expect((await runs.erase({ status: "suspended" })).refused).toHaveLength(3);
  await expect(runs.resume({})).rejects.toThrow("an empty filter");

  const cancelled = await world.cli("runs", "cancel", "--status", "suspended", "--reason", "invalid_output");
  expect(cancelled.stdout).toContain("1 matched: 1 cancelled");
  expect(await runs.resume({ workflow: "bill" }, { dryRun: true })).toEqual({ matched: 2, done: 0, refused: [] });
  // A run may go on by itself from now on.
  state.isMended = true;
  await runs.resume({ reason: "workflow_error" });
  for (const run of [first, second]) expect(await world.result(run)).toMatchObject({ status: "completed", result: 0 });
  expect((await world.cli("runs", "resume", "--workflow", "bill")).stdout).toContain("0 matched");
  expect(await findings()).toEqual([]);
});

test("a list says how many of its items are suspended, and how to find them", async () => {
  const { world, runs } = await setUp();
  const run = await world.client.invoke("nightly");
  await world.reaches(run, ({ suspension }) => suspension?.message === "2 of its 2 items are suspended");
  const { code, stdout } = await world.cli("runs", "watch", run.run_id);
  expect(code).toBe(3);
  expect(stdout).toContain(
    `0 of 2 items completed, 2 suspended\n  invoq runs list --parent ${run.run_id} --status suspended`,
  );
  expect(stdout).toMatch(/… bill .*waiting/);
  expect(await runs.count({ parent: run.run_id, status: "suspended" })).toBe(2);
  expect((await world.client.overview()).suspended.causes).toMatchObject([
    { workflow: "bill", items: true, count: 2 },
    { workflow: "nightly", items: false, reason: "items_suspended" },
  ]);
});

test("agent invoke does not wait for a call that is suspended", async () => {
  const world = await createWorld();
  world.define({ agents: { courier: { status_endpoint: `${world.outside.url}/status` } } });
  world.outside.on("courier", ({ response }) => void response.destroy());
  world.outside.on("status", { outcome: "unknown" });
  await world.worker();
  const calling = world.cli("agent", "invoke", "courier", "Book it");
  const run = await until(async () => (await world.client.runs.list())[0], "the call");
  await askForTheLastTime(world, run);
  expect(await calling).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/^Call .* suspended.*--not-happened/s),
  });
  await world.client.runs.resume(run.run_id, { output: { booking: "P-1" } });
  expect((await world.result(run)).calls).toMatchObject([{ status: "success", result: { booking: "P-1" } }]);
});

test("subscribers, webhooks and metrics tell of a suspended run, and Slack hears of one cause once", async () => {
  const world = await createWorld(suspending().project);
  const hook = (id, members) => ({ id, url: `${world.outside.url}/${id}`, ...members });
  const webhooks = [
    hook("json", { secret: `whsec_${Buffer.alloc(32, 7).toString("base64")}` }),
    hook("slack", { format: "slack", types: ["run.suspended"] }),
  ];
  world.write("catalog/registry.yaml", stringify({ agents: [], webhooks }));
  const worker = await world.worker({ healthPort: 0 });
  const heard = [];
  const subscriber = world.client.subscribe({ group: "ops", types: ["run.suspended"] }, (notice) => heard.push(notice));
  onTestFinished(() => subscriber.close());
  for (const workflow of ["bill", "bill", "ship"]) await world.run(workflow);

  const reasons = ["workflow_error", "workflow_error", "invalid_output"];
  await expect.poll(() => heard.map(({ suspension }) => suspension.reason), { timeout: 20_000 }).toEqual(reasons);
  await until(() => world.outside.all("json").filter(({ type }) => type === "run.suspended").length === 3, "webhooks");
  await world.outside.arrival("slack", 2);
  expect(
    world.outside
      .all("slack")
      .map(({ text }) => text)
      .sort(),
  ).toEqual([
    expect.stringMatching(/^bill is suspended.*TypeError: total is not a function/s),
    expect.stringMatching(/^ship is suspended/),
  ]);
  expect(await (await fetch(`${worker.healthUrl}/metrics`)).text()).toMatch(/^invoq_runs\{status="suspended".*\} 3$/m);
});

test("an output that is no object is shown as it is", async () => {
  const outputs = { text: "Sent.", blank: "", zero: 0, no: false, nothing: null, many: [1] };
  const handlers = Object.entries(outputs).map(([id, output]) => ({ id, run: () => output }));
  const world = await createWorld({ workflows: { w: handlers.map(({ id }) => step(id)) }, handlers });
  await world.worker();
  const { run_id, result } = await world.run("w");
  expect(result).toEqual(outputs);
  expect((await world.client.runs.steps(run_id)).map(({ output }) => output)).toEqual(Object.values(outputs));
  const { stdout } = await world.cli("runs", "steps", run_id);
  expect(stdout.match(/(?<=Output +)\S+/g)).toEqual(['"Sent."', '""', "0", "false", "[1]"]);
});
