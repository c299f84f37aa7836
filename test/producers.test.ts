import { createClient } from "invoq";
import { expect, test } from "vitest";
import { step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const greet = {
  inputs: { name: { type: "string", required: true } },
  steps: [step("greet", { input: { name: "${name}" } })],
};

test("the same id with the same input is one run, however many send it at once", async () => {
  const world = await createWorld({ workflows: { greet } });
  await world.worker();
  const runs = await Promise.all(
    Array.from({ length: 10 }, () => world.client.invoke("greet", { name: "Ada" }, { id: "a:1/é" })),
  );

  expect(new Set(runs.map(({ run_id }) => run_id)).size).toBe(1);
  expect(runs.filter(({ created }) => created)).toHaveLength(1);
  expect(await runs[0].result()).toMatchObject({ id: "a:1/é", status: "completed" });
  const again = await world.cli("run", "greet", "--input", '{"name":"Ada"}', "--id", "a:1/é", "--wait", "--json");
  expect(again).toMatchObject({ code: 0, json: { run_id: runs[0].run_id } });
  expect(world.outside.log).toEqual(["greet"]);
});

test("the same id with another input is refused", async () => {
  const world = await createWorld({ workflows: { greet } });
  const { run_id } = await world.client.invoke("greet", { name: "Ada" }, { id: "one" });
  await expect(world.client.invoke("greet", { name: "Bo" }, { id: "one" })).rejects.toMatchObject({
    code: "conflict",
    message: expect.stringContaining(run_id),
  });
  expect(await world.client.runs.list()).toHaveLength(1);
});

test("before a catalog is published, runs are accepted and the first worker checks them", async () => {
  const world = await createWorld({ workflows: { greet } });
  const good = await world.client.invoke("greet", { name: "Ada" });
  const bad = await world.client.invoke("gret", { name: "Ada" });
  expect(await world.client.runs.show(good.run_id)).toMatchObject({
    status: "pending",
    waiting_for: [{ kind: "worker" }],
  });

  await world.worker();
  expect((await good.result()).status).toBe("completed");
  expect((await bad.result()).error).toMatchObject({
    code: "R402",
    message: expect.stringContaining("did you mean 'greet'?"),
  });
});

test("waiting for a result sends Redis nothing", async () => {
  const world = await createWorld({ workflows: { greet } });
  const { hostname: host, port } = new URL(world.redisUrl);
  const connectionName = world.namespace;
  const client = createClient({ redis: { host, port: Number(port), connectionName }, namespace: world.namespace });
  const result = (await client.invoke("greet", { name: "Ada" })).result();

  const idleSeconds = async () => {
    const own = (await world.redis.client("LIST"))
      .split("\n")
      .filter((line) => line.includes(`name=${connectionName} `));
    return own.map((line) => Number(/idle=(\d+)/.exec(line)[1]));
  };
  await until(
    async () => (await idleSeconds()).filter((seconds) => seconds >= 2).length === 2,
    "both connections to go idle",
  );
  await world.worker();
  expect((await result).status).toBe("completed");
  await client.close();
});

test("closing the client rejects a wait, and the run goes on", async () => {
  const world = await createWorld({ workflows: { greet } });
  const client = createClient(world.connection);
  const run = await client.invoke("greet", { name: "Ada" });
  const waiting = expect(run.result()).rejects.toMatchObject({ code: "unavailable" });
  await client.close();
  await waiting;
  await world.worker();
  expect((await world.result(run)).status).toBe("completed");
});

test("a delayed run starts no sooner than asked, and can be cancelled before that", async () => {
  const world = await createWorld({ workflows: { greet } });
  await world.worker();
  const soon = await world.client.invoke("greet", { name: "Ada" }, { delay: "300ms" });
  const never = await world.client.invoke("greet", { name: "Bo" }, { delay: "400d" });

  const { created_at } = await soon.result();
  const [started] = await world.client.runs.trace(soon.run_id);
  expect(Date.parse(started.at) - Date.parse(created_at)).toBeGreaterThanOrEqual(300);
  expect((await world.client.runs.cancel(never.run_id)).status).toBe("cancelled");
  expect(await world.queue("runs").getDelayedCount()).toBe(0);
  expect(world.outside.log).toEqual(["greet"]);
});

test("a run's timeout passes even if no worker ever comes", async () => {
  const world = await createWorld({ workflows: { greet } });
  const run = await world.run("greet", { name: "Ada" }, { timeout: "100ms" });
  expect(run).toMatchObject({ status: "failed", error: { code: "R401", reason: "timeout" } });
});

test("a bulk enqueue reports each refusal, and accepts the rest", async () => {
  const world = await createWorld({ workflows: { greet } });
  await world.worker();
  const added = await world.client.invokeMany([
    { workflow: "greet", input: { name: "Ada" } },
    { workflow: "greet", input: { nmae: "Bo" } },
    { workflow: "greet", input: { name: 1n } },
  ]);
  expect(added.map(({ reason }) => reason?.message)).toEqual([
    undefined,
    "workflow 'greet' declares no input 'nmae'; did you mean 'name'?",
    "input.name is a BigInt, which JSON cannot hold",
  ]);
  expect((await added[0].value.result()).status).toBe("completed");
});
