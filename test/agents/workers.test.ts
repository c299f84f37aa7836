// Agents under real worker processes.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { counterpart, livingIn, NODE } from "./support.js";

const STUBBORN = "trap '' TERM; sleep 600 & sleep 600 & echo $$ >> started; wait";

/** Its rollback answers the outside world, which notes who is still alive at that moment. */
async function withStubbornAgent() {
  const world = await createWorld();
  const rollback_endpoint = [NODE, counterpart("cli.js"), `${world.outside.url}/undo`];
  world.define({ agents: { stubborn: { protocol: "cli", entry_point: ["sh", "-c", STUBBORN], rollback_endpoint } } });
  const file = join(world.dir, "catalog/started");
  const starts = () => (existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean).map(Number) : []);
  const aliveAtRollbacks = [];
  world.outside.on("undo", () => void aliveAtRollbacks.push(starts().flatMap(livingIn)));
  return { world, starts, aliveAtRollbacks };
}

test("at its timeout, an agent that ignores SIGTERM and forks is dead before the rollback starts", async () => {
  const { world, starts, aliveAtRollbacks } = await withStubbornAgent();
  await world.workerProcess();

  const call = await world.client.invokeAgent("stubborn", "Hang", { timeout: "2s" });
  expect(await call.result()).toMatchObject({ error: { error_code: "timeout" }, rollback_status: "completed" });
  expect(starts()).toHaveLength(1);
  expect(aliveAtRollbacks).toEqual([[]]);
});

test.each([
  ["an agent does not outlive a worker that is killed", "SIGKILL"],
  ["an agent does not outlive a worker whose grace period ends", "SIGTERM"],
])("%s, and is rolled back once", async (_, signal) => {
  const { world, starts, aliveAtRollbacks } = await withStubbornAgent();
  const worker = await world.workerProcess("--grace", "600ms");
  const call = await world.client.invokeAgent("stubborn", "Hang");
  const group = await until(() => starts()[0]);
  expect(livingIn(group)).toHaveLength(3);

  await worker.kill(signal);
  await until(() => livingIn(group).length === 0);
  await world.worker({ lockDuration: "1s" });
  expect(await call.result()).toMatchObject({ error: { error_code: "outcome_unknown" }, rollback_status: "completed" });
  expect([starts(), aliveAtRollbacks]).toEqual([[group], [[]]]);
});

test("a worker calls a function in TypeScript and an MCP tool, and exits cleanly afterwards", async () => {
  const world = await createWorld();
  const server = [NODE, counterpart("mcp-stdio.js"), world.outside.url];
  world.define({
    agents: {
      local: { protocol: "function", entry_point: "./agent.ts#book", rollback_endpoint: "./agent.ts#cancel" },
      tool: { protocol: "mcp", server, entry_point: "act", rollback_endpoint: "undo" },
    },
  });
  world.write(
    "catalog/agent.ts",
    `export async function book(_: unknown, { recordEffect }: any) { await recordEffect("seat 4"); throw new Error("no van"); }
    export const cancel = (request: object) => fetch("${world.outside.url}/cancel", { method: "POST", body: JSON.stringify(request) }).then(() => {});`,
  );
  world.outside.on("act", { booking: "P-1" });
  const worker = await world.workerProcess();

  const calls = await Promise.all(
    ["local", "tool"].map(async (id) => (await world.client.invokeAgent(id, "Book it")).result()),
  );
  expect(calls).toMatchObject([
    { error: { error_code: "agent_error", error_message: "no van" }, rollback_status: "completed" },
    { result: { booking: "P-1" } },
  ]);
  expect(world.outside.all("cancel")).toMatchObject([{ side_effects: ["seat 4"] }]);
  expect(await worker.kill("SIGTERM")).toBe(0);
});
