// One fault at a time, each at a chosen moment. test/chaos throws them at random.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { counterpart, NODE } from "./agents/support.js";
import { recordLog } from "./support/log.js";
import { CLAIM, startProxy } from "./support/proxy.js";
import { startRedis } from "./support/servers.js";
import { gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld, QUICK } from "./support/world.js";

const paying = { workflows: { w: [step("pay"), step("tell")] }, capabilities: { pay: UNDOABLE } };
const nested = { ...paying, workflows: { w: [step("pay"), invoke("inner")], inner: [step("tell")] } };
const RESULT = /"outcome":"succeeded"/;

test.each([
  ["before", "the claim", CLAIM, ["pay", "tell"]],
  ["after", "the claim", CLAIM, ["undo pay"]],
  ["before", "the result is stored", RESULT, ["pay", "undo pay"]],
  ["after", "the result is stored", RESULT, ["pay", "tell"]],
  ["after", "a result that starts a nested run is stored", RESULT, ["pay", "tell"], nested],
])("a worker is killed %s %s", async (when, _, pattern, log, project = paying) => {
  const world = await createWorld(project);
  const proxy = await startProxy(world.redisUrl);
  const doomed = await world.workerProcess(...QUICK, "--redis", proxy.url);
  const killed = proxy.cut(when, pattern, () => doomed.kill());
  const run = await world.client.invoke("w");
  await killed;
  await world.worker({ lockDuration: "2s" });
  const { error } = await run.result();
  expect([world.outside.log, error?.reason]).toEqual([log, log.includes("tell") ? undefined : "outcome_unknown"]);
});

test("a job that a cancellation has overtaken is never added", async () => {
  const world = await createWorld({ workflows: { w: [gated("pay")] } });
  const proxy = await startProxy(world.redisUrl);
  const run = await world.client.invoke("w");
  let held = false;
  proxy.before(/approval\.requested/, () => world.client.runs.cancel(run.run_id).then(() => (held = true)));
  await world.worker({ redis: proxy.url });

  await until(async () => held && (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
  expect(await world.redis.xlen(`${world.prefix}:q:approvals:events`)).toBe(0);
});

test("a step does not start after a cancellation that overtook the reply to the commit which added it", async () => {
  const world = await createWorld({ workflows: { w: [step("look"), step("tell")], other: [step("check")] } });
  const proxy = await startProxy(world.redisUrl);
  await world.worker({ redis: proxy.url });
  await world.run("other");
  world.outside.hold("check");
  const other = await world.client.invoke("other");
  const witness = await world.outside.arrival("check", 2);
  const release = world.outside.hold("look");
  const run = await world.client.invoke("w");
  await world.outside.arrival("look");

  let overtaken = false;
  proxy.beforeReply(/step_completed/, async () => {
    await world.reaches(run, ({ steps_executed }) => steps_executed.length === 1);
    await world.client.runs.cancel(run.run_id);
    // The worker hears of the two in order.
    await world.client.runs.cancel(other.run_id);
    await until(() => witness.hungUp);
    overtaken = true;
  });
  release({});
  await until(async () => overtaken && (await world.keys("q:*:run_*")).length === 0, "every job to be removed");
  expect(world.outside.log).not.toContain("tell");
});

test("an enqueue, a vote, a claim and a result whose replies are lost each count once", async () => {
  const shared = await createWorld();
  const proxy = await startProxy(shared.redisUrl);
  const world = await createWorld({ ...paying, workflows: { w: [gated("pay"), step("tell")] } }, proxy.url);
  await world.worker();
  const send = () => world.client.invoke("w", {}, { id: "once" });
  await Promise.all([proxy.cut("after", /"key":"once"/), expect(send()).rejects.toThrow("cannot reach Redis")]);
  const run = await send();
  const { approval_id } = await world.approval();

  const cuts = proxy
    .cut("after", /approval\.vote/)
    .then(() => proxy.cut("after", CLAIM))
    .then(() => proxy.cut("after", RESULT));
  await expect(world.client.approvals.approve(approval_id, { as: "dana" })).rejects.toThrow("cannot reach Redis");
  await cuts;
  expect([run.created, (await run.result()).status, world.outside.log]).toEqual([false, "completed", ["pay", "tell"]]);
  expect((await world.client.approvals.show(approval_id)).votes).toHaveLength(1);
  expect(await world.client.runs.list()).toHaveLength(1);
});

test("a step's job that an operator drains is added again", async () => {
  const world = await createWorld(paying);
  const steps = world.queue("steps");
  await steps.pause();
  await world.worker();
  const run = await world.client.invoke("w");
  const [job] = await until(
    async () => (await steps.getJobs(["prioritized"])).length > 0 && steps.getJobs(["prioritized"]),
  );
  await steps.drain();
  await steps.resume();
  expect([job.name, (await run.result()).status, world.outside.log]).toEqual(["pay", "completed", ["pay", "tell"]]);
});

test("a step that kills its worker is suspended after five deliveries, and other runs go on", async () => {
  const world = await createWorld({ workflows: { poison: [step("crash")], w: [step("look")] } });
  world.outside.hold("crash");
  const poison = await world.client.invoke("poison");
  for (let delivery = 1; delivery <= 5; delivery++) {
    const worker = await world.workerProcess(...QUICK);
    await world.outside.arrival("crash", delivery);
    if (delivery === 4) expect((await world.run("w")).status).toBe("completed");
    await worker.kill();
  }
  await world.worker({ lockDuration: "1s" });
  expect((await poison.settled()).suspension.reason).toBe("worker_crashed");
  expect(world.outside.all("crash")).toHaveLength(5);
});

test("with Redis gone and a step under way, SIGTERM still ends the worker", async () => {
  const redis = await startRedis();
  const world = await createWorld(paying, redis.url);
  world.outside.hold("pay");
  const worker = await world.workerProcess("--grace", "1s");
  await world.client.invoke("w");
  await world.outside.arrival("pay");
  await redis.kill();
  expect(await worker.kill("SIGTERM")).toBe(0);
});

test("with Redis gone, an idle worker does not wait out its grace period", async () => {
  const redis = await startRedis();
  const world = await createWorld(paying, redis.url);
  const { lines, logger } = recordLog();
  const worker = await world.worker({ grace: "1h", logger });
  const logged = lines.length;
  await redis.kill();
  await until(() => lines.length > logged, "the worker to notice");

  await expect(worker.close()).resolves.toBeUndefined();
});

test("a program that closes its worker while Redis is gone can end", async () => {
  const redis = await startRedis();
  const world = await createWorld(paying, redis.url);
  const program = `import { createWorker } from ${JSON.stringify(new URL("../dist/index.js", import.meta.url))};
    const worker = await createWorker({ redis: "${redis.url}", grace: "200ms" });
    process.kill(${redis.pid}, "SIGKILL");
    await worker.close();`;
  const child = spawn(process.execPath, [world.write("main.mjs", program)], { cwd: world.dir, stdio: "ignore" });
  onTestFinished(() => void child.kill("SIGKILL"));
  expect(await once(child, "exit")).toEqual([0, null]);
});

test("on SIGTERM a short step commits, and a long one without effects is released", async () => {
  const world = await createWorld({
    workflows: { short: [step("pay")], long: [step("look")] },
    capabilities: { pay: UNDOABLE },
  });
  const [finishShort] = ["pay", "look"].map((name) => world.outside.hold(name));
  // With this lock, only a step that is released can move on while the test lasts.
  const worker = await world.workerProcess("--grace", "4s", "--lock-duration", "10m");
  const [short, long] = await Promise.all(["short", "long"].map((name) => world.client.invoke(name)));
  await Promise.all(["pay", "look"].map((name) => world.outside.arrival(name)));
  const exited = worker.kill("SIGTERM");
  await until(async () => (await world.client.workers()).length === 0);
  finishShort({});
  expect([await exited, (await short.result()).status]).toEqual([0, "completed"]);

  world.outside.on("look", {});
  await world.worker();
  expect((await long.result()).status).toBe("completed");
  expect(world.outside.log.sort()).toEqual(["look", "look", "pay"]);
});

test("a call that its worker lets go of before it is sent goes to another worker", async () => {
  // It never answers the first request, so the tool is never called.
  const world = await createWorld();
  const mute = `fetch("${world.outside.url}/started"); setInterval(() => {}, 1000)`;
  const agentWith = (...server) => ({
    agents: { tool: { protocol: "mcp", entry_point: "act", rollback_endpoint: "undo", server: [NODE, ...server] } },
  });
  world.define(agentWith("-e", mute));
  const worker = await world.worker({ grace: "2s" });
  const call = await world.client.invokeAgent("tool", "Act.");
  await world.outside.arrival("started");
  world.define(agentWith(counterpart("mcp-stdio.js"), world.outside.url));
  await worker.close();

  await world.worker({ lockDuration: "2s" });
  // On a slow machine the worker may be gone before it knows, and the outcome is then unknown.
  expect([undefined, "outcome_unknown"]).toContain((await call.result()).error?.error_code);
});

test("an effect that the end of the grace period cuts short has an unknown outcome, and is undone", async () => {
  const world = await createWorld(paying);
  world.outside.hold("pay");
  const worker = await world.worker({ grace: "2s" });
  const run = await world.client.invoke("w");
  await world.outside.arrival("pay");
  await worker.close();

  await world.worker({ lockDuration: "2s" });
  expect([(await run.result()).error.reason, world.outside.log]).toEqual(["outcome_unknown", ["pay", "undo pay"]]);
});

test.each([
  ["runs again if it is idempotent", true, undefined, ["pay", "pay", "tell"]],
  ["has an unknown outcome if it is not", false, "outcome_unknown", ["pay", "undo"]],
])("an effect that throws only after its worker has closed %s", async (_, idempotent, reason, expected) => {
  let throwNow;
  const closed = new Promise((resolve) => (throwNow = resolve));
  const log = [];
  const run = async () => {
    if (log.push("pay") > 1) return {};
    await closed;
    throw new Error("Aborted.");
  };
  const handlers = [
    { id: "pay", mutation: true, idempotent, run, compensate: () => void log.push("undo") },
    { id: "tell", run: () => void log.push("tell") },
  ];
  const world = await createWorld({ workflows: paying.workflows, handlers });
  const worker = await world.worker();
  const started = await world.client.invoke("w");
  await until(() => log.length > 0);
  await worker.close();
  throwNow();

  await world.worker({ lockDuration: "2s" });
  expect([(await started.result()).error?.reason, log]).toEqual([reason, expected]);
});

test.each([
  ["out of memory", "give it more memory", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"],
  ["read-only", "point invoq at the primary", "REPLICAOF 127.0.0.1 PORT", "REPLICAOF NO ONE"],
])("while Redis is %s, an enqueue fails clearly and leaves nothing", async (_, fix, harm, heal) => {
  const redis = await startRedis();
  const world = await createWorld(paying, redis.url);
  // As its own replica it takes no writes, and never gets other data.
  const command = (text) => redis.admin.call(...text.replace("PORT", redis.port).split(" "));
  await world.worker();
  await command(harm);
  const send = () => world.client.invoke("w", {}, { id: "once" });
  await expect(send()).rejects.toMatchObject({ code: "unavailable", message: expect.stringContaining(fix) });
  expect([...(await world.keys("run:*")), ...(await world.keys("id:*"))]).toEqual([]);

  await command(heal);
  const run = await send();
  expect([run.created, (await run.result()).status]).toEqual([true, "completed"]);
});

test("a worker that Redis keeps refusing backs off, and says so in a few lines", async () => {
  const redis = await startRedis();
  const world = await createWorld(paying, redis.url);
  const { logger, lines } = recordLog("warn");
  const release = world.outside.hold("pay");
  await world.worker({ logger });
  const runs = await Promise.all([1, 2, 3, 4, 5].map(() => world.client.invoke("w")));
  await world.outside.arrival("pay", 5);

  await redis.admin.config("SET", "maxmemory", 1);
  const since = performance.now();
  release({});
  const refusals = async () => Number(/errorstat_OOM:count=(\d+)/.exec(await redis.admin.info("errorstats"))?.[1] ?? 0);
  const count = await until(async () => (await refusals()) >= 50 && refusals());
  // A worker that spun would be refused thousands of times a second. A slow machine only lowers this.
  expect((count / (performance.now() - since)) * 1000).toBeLessThan(200);
  expect(lines.length).toBeLessThan(10);
  expect(lines.map(({ msg }) => msg)).toContainEqual(expect.stringContaining("give it more memory"));

  await redis.admin.config("SET", "maxmemory", 0);
  for (const run of runs) expect((await run.result()).status).toBe("completed");
  expect(world.outside.all("pay")).toHaveLength(5);
});

test("once retention has passed, keys and memory are back near the start", async () => {
  const redis = await startRedis("--appendonly no");
  const handlers = [{ id: "fetch", run: () => ({ text: "x".repeat(100_000) }) }];
  const world = await createWorld({ workflows: { w: [step("fetch")], parked: [gated("look")] }, handlers }, redis.url);
  await world.worker({ retention: "500ms" });
  const parked = await world.run("parked");
  const usage = async () => {
    const keys = await world.keys();
    const sizes = await Promise.all(
      keys.map((key) => redis.admin.memory("USAGE", `${world.prefix}:${key}`, "SAMPLES", 0)),
    );
    return { keys: keys.length, bytes: sizes.reduce((sum, size) => sum + size, 0) };
  };
  const before = await usage();
  await world.client.invokeMany(Array(300).fill({ workflow: "w" }));
  await until(async () => (await world.client.runs.list()).length === 1);
  await until(async () => (await world.keys("q:*:run_*")).every((key) => key.includes(parked.run_id)));

  const after = await usage();
  expect(after.keys - before.keys).toBeLessThan(10);
  expect(after.bytes - before.bytes).toBeLessThan(500_000);
  expect(await world.client.runs.show(parked.run_id)).toMatchObject({ parked: true });
});

test.each([10, -10])("a worker whose clock is off by %i minutes lets nothing lapse early", async (minutes) => {
  const pay = gated("pay", { approval: { approver: { kind: "human" }, expires: "5m" } });
  const world = await createWorld({
    workflows: { w: [step("look", { timeout: "5m" }), pay, step("tell", { delay: "100ms" })] },
  });
  const skew = world.write("skew.mjs", `const { now } = Date; Date.now = () => now() + ${minutes * 60_000};`);
  world.env.NODE_OPTIONS = `--import ${pathToFileURL(skew).href}`;
  await world.workerProcess();
  const run = await world.run("w", {}, { timeout: "5m" });
  await world.approve();
  expect((await world.result(run)).status).toBe("completed");
});

test.each([10, -10])(
  "a delayed run starts by Redis's clock, though its producer's is off by %i minutes",
  async (minutes) => {
    const world = await createWorld({ workflows: { w: [step("look")] } });
    const skew = world.write("skew.mjs", `const { now } = Date; Date.now = () => now() + ${minutes * 60_000};`);
    world.env.NODE_OPTIONS = `--import ${pathToFileURL(skew).href}`;
    await world.worker();
    const { json } = await world.cli("run", "w", "--delay", "500ms", "--json");
    const { created_at, ended_at } = await world.result(json);
    expect(Date.parse(ended_at) - Date.parse(created_at)).toBeGreaterThanOrEqual(500);
  },
);

test("a step whose job throws inside invoq backs off, raises one alert, and goes on once the cause is gone", async () => {
  const world = await createWorld({ workflows: { w: [step("look")] }, capabilities: { look: { queue: "other" } } });
  await world.worker();
  const run = await world.reaches(await world.client.invoke("w"), ({ status }) => status !== "pending");
  const record = `${world.prefix}:run:${run.run_id}`;
  const inputs = await world.redis.hget(record, "bound:0.0");
  await world.redis.hdel(record, "bound:0.0");
  await world.worker({ queues: ["other"] });

  const job = await until(async () =>
    (await world.queue("steps.other").getDelayed()).find(({ data }) => data.failures >= 4),
  );
  expect(job.attemptsStarted).toBe(job.data.failures);
  expect(job.delay).toBeGreaterThanOrEqual(1000);
  expect((await world.client.inbox.list()).filter(({ needs_person }) => needs_person)).toMatchObject([
    { run_id: run.run_id, message: expect.stringMatching(/'look'.*lacks bound:0.0/) },
  ]);
  await world.redis.hset(record, "bound:0.0", inputs);
  expect((await world.result(run)).status).toBe("completed");
});

test("people are told of a run whose record is damaged", async () => {
  const world = await createWorld({
    workflows: { w: [gated("pay"), step("deploy")] },
    capabilities: { deploy: { queue: "deploys" } },
  });
  const first = await world.worker();
  const { run_id } = await world.client.invoke("w");
  await world.approve();
  await until(async () => (await world.queue("steps.deploys").count()) === 1);
  await first.close();
  await world.redis.hset(`${world.prefix}:run:${run_id}`, "approval:0", "{broken");
  await world.worker({ queues: ["deploys"] });
  const { message } = await until(async () => (await world.client.inbox.list())[0]);
  expect(message).toContain("error inside invoq");
});
