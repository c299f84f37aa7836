// The commands for looking after a running system.
import { expect, onTestFinished, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { startLocalRedis } from "../src/local-redis/index.js";
import { rewriteHead } from "./support/heads.js";
import { gated, invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

test("runs list filters and pages, newest first, also past a run that has left the filter", async () => {
  const world = await createWorld({ workflows: { a: [], b: [] } });
  const added = await world.client.invokeMany(["a", "b", "a", "a", "b", "a", "a"].map((workflow) => ({ workflow })));
  const all = await world.client.runs.list({ workflow: "a" });
  expect(all.map(({ created_at }) => created_at)).toEqual(
    all
      .map(({ created_at }) => created_at)
      .sort()
      .reverse(),
  );
  expect([added.length, all.length]).toEqual([7, 5]);

  const page = async (...flags) =>
    (await world.cli("runs", "list", "--workflow", "a", "--status", "pending", "--json", ...flags)).json;
  expect(await page("--limit", "2")).toEqual(all.slice(0, 2));
  await world.client.runs.cancel(all[1].run_id);
  expect(await page("--after", all[1].run_id)).toEqual(all.slice(2));
});

test("a page of runs or approvals takes the same Redis commands with 100,000 stored as with 100", async () => {
  const world = await createWorld({ workflows: { w: [gated("pay")] } });
  const worker = await world.worker();
  await Promise.all(Array.from({ length: 100 }, () => world.run("w")));
  await worker.close();
  const monitor = await world.redis.monitor();
  const commandsOf = async (list) => {
    const seen = [];
    const hear = (_, args) => args.join().includes(world.prefix) && seen.push(args[0].toLowerCase());
    await list();
    await world.redis.exists(`${world.prefix}:start`);
    monitor.on("monitor", hear);
    await world.redis.type(`${world.prefix}:start`);
    expect(await list()).toHaveLength(20);
    await world.redis.ttl(`${world.prefix}:end`);
    await until(() => seen.includes("ttl"));
    monitor.off("monitor", hear);
    return seen.slice(seen.indexOf("type"));
  };
  const pages = async () => [
    await commandsOf(() => world.client.runs.list({ limit: 20 })),
    await commandsOf(() => world.client.approvals.list({ limit: 20 })),
  ];
  const few = await pages();

  // Entries whose runs are not there, on the far side of each index: a page that touched one would come up short.
  for (const [index, score] of [
    ["runs:all", 1],
    ["approvals:pending", 9e12],
    ["approvals:all", 9e12],
    ["ids", 0],
  ]) {
    for (let from = 0; from < 100_000; from += 20_000) {
      await world.redis.zadd(
        `${world.prefix}:${index}`,
        Array.from({ length: 20_000 }, (_, n) => [score && score + from + n, `run_x${from + n}`]).flat(),
      );
    }
  }
  expect(await pages()).toEqual(few);
  monitor.disconnect();
  await world.redis.unlink(await world.redis.keys(`${world.prefix}:*`));
});

test("runs show draws the tree, says why the run waits and what to type; watch follows it to its end", async () => {
  const world = await createWorld({
    workflows: { w: [step("never", { condition: "false" }), invoke("inner")], inner: [step("find"), gated("pay")] },
  });
  await world.worker();
  const { run_id, approvals } = await world.run("w");
  const { stdout } = await world.cli("runs", "show", run_id.slice(0, 12));
  expect(stdout).toMatch(
    /├─ – never .* skipped; its condition is false\b.*\n└─ ▸ inner +invoke inner.*\n {3}├─ ✓ find +find +\d+ms\n {3}└─ … pay/,
  );
  expect(stdout).toContain(`invoq approvals approve ${approvals[0].approval_id}`);
  expect(stdout).not.toContain("\u001b");

  const watch = world.spawn("runs", "watch", run_id);
  await until(() => watch.stderr.includes("approval_requested"));
  await world.approve();
  expect(await watch.exited).toBe(0);
  expect(watch.stderr).toMatch(/step_completed +w > inner > pay/);
  expect(watch.stdout).toContain("approved by dana");
});

test("workers and workflows list what is alive and what is published", async () => {
  const world = await createWorld({ workflows: { w: { inputs: ["order"], steps: [step("look")] } } });
  const worker = await world.workerProcess("--concurrency", "7");
  expect((await world.cli("workers", "--json")).json).toMatchObject([
    { pid: worker.pid, queues: ["default"], concurrency: 7 },
  ]);
  expect((await world.cli("workflows")).stdout).toMatch(/^w +order\? +Test\.$/m);
  expect(await worker.kill("SIGTERM")).toBe(0);
  expect(await world.client.workers()).toEqual([]);
});

test("doctor finds a Redis that could lose data, a queue that nobody takes and the run stuck on it, each with its fix", async () => {
  const redis = await startLocalRedis();
  onTestFinished(() => redis.stop());
  const world = await createWorld(
    { workflows: { w: [step("render")] }, capabilities: { render: { queue: "gpu" } } },
    redis.url,
  );
  await world.worker();
  const gpu = await world.worker({ queues: ["gpu"] });
  expect(await world.cli("doctor", "--json")).toMatchObject({ code: 0 });

  await gpu.close();
  await world.redis.config("SET", "appendonly", "no", "maxmemory-policy", "allkeys-lru");
  const run = await world.client.invoke("w");
  await world.reaches(run, ({ waiting_for }) => waiting_for[0]?.queue === "gpu");
  const { code, json } = await world.cli("doctor", "--json");
  expect([code, ...json.filter(({ fix }) => fix).map(({ check, fix }) => [check, fix])]).toEqual([
    1,
    ["persistence", expect.stringContaining("appendonly yes")],
    ["eviction", expect.stringContaining("noeviction")],
    ["queues", expect.stringContaining("--queues gpu")],
    ["runs", expect.stringContaining("--queues gpu")],
  ]);
});

test("doctor names a run that has waited over an hour for a slot", async () => {
  const world = await createWorld({ workflows: { w: { "x-concurrency": [{ limit: 1 }], steps: [gated("pay")] } } });
  const worker = await world.worker();
  await world.run("w");
  const behind = await world.client.invoke("w");
  await world.reaches(behind, ({ waiting_for }) => waiting_for[0]?.kind === "place");
  await worker.close();
  const aboutRuns = async () => (await world.client.doctor()).filter(({ check }) => check === "runs");
  expect(await aboutRuns()).toMatchObject([{ severity: "ok" }]);

  const twoHoursBack = (head) => head.replaceAll(/\b1\d{12}\b/g, (ms) => String(Number(ms) - 7_200_000));
  await rewriteHead(world, behind.run_id, twoHoursBack);
  expect(await aboutRuns()).toMatchObject([{ message: expect.stringContaining("over an hour for a slot") }]);
});

test("every command's help has an example", async () => {
  const world = await createWorld();
  const { buildProgram } = await import("../src/cli/program.js");
  const leaves = (command) => (command.commands.length > 0 ? command.commands.flatMap(leaves) : [command]);
  const helpOf = (command) => {
    let text = "";
    command.configureOutput({ writeOut: (more) => (text += more) }).outputHelp();
    return text;
  };
  expect(
    leaves(buildProgram())
      .filter((command) => !/Examples:\n {2}invoq \w/.test(helpOf(command)))
      .map((command) => command.name()),
  ).toEqual([]);
  expect((await world.cli("approvals", "approve", "--help")).stdout).toContain("invoq approvals approve apr_");
});

test("--version names the release", async () => {
  const world = await createWorld();
  expect(await world.cli("--version")).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
});
