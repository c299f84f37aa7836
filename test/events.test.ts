import { execSync } from "node:child_process";
import { expect, test } from "vitest";
import { delegate, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const receive = ({ wait, ...members } = {}) =>
  step("receive", {
    timeout: "1h",
    wait: { event_type: "paid", correlate: { order: "${order}" }, ...wait },
    ...members,
  });
const awaiting = (members?, before = []) => ({ w: { inputs: ["order"], steps: [...before, receive(members)] } });
const isWaiting = ({ waiting_for }) => waiting_for.some(({ kind }) => kind === "event");
const delivered = (world) =>
  until(async () => (await world.keys("q:events:event-*")).length === 0, "the events to be delivered");

test("an event reaches the run that it correlates with, across a worker restart", async () => {
  const world = await createWorld({ workflows: awaiting() });
  const worker = await world.worker();
  const [a, b] = await Promise.all(["A", "B"].map((order) => world.client.invoke("w", { order })));
  for (const run of [a, b]) await world.reaches(run, isWaiting);
  await worker.close();

  const sent = await world.cli(
    "events",
    "send",
    "paid",
    "--data",
    '{"order":"B","cents":5,"sender":"forged"}',
    "--as",
    "bank",
  );
  expect(sent.code).toBe(0);
  await world.worker();
  expect((await b.result()).result.receive).toMatchObject({
    source: "api",
    data: [{ cents: 5, canonical: { cents: 5 }, sender: "bank" }],
  });
  expect((await world.client.runs.show(a.run_id)).status).toBe("waiting");
});

test("an event that comes before its wait is kept, and consumed once", async () => {
  const world = await createWorld({ workflows: awaiting({}, [step("slow")]) });
  const release = world.outside.hold("slow");
  await Promise.all([world.worker(), world.worker()]);
  const runs = await Promise.all([1, 2, 3].map(() => world.client.invoke("w", { order: "A" })));
  for (const id of ["e1", "e1", "e2"]) await world.client.events.send("paid", { order: "A" }, { id });
  await delivered(world);
  release({});

  await until(async () => (await world.client.runs.list({ status: "completed" })).length === 2);
  await world.client.events.send("paid", { order: "A" }, { id: "e3" });
  const ended = await Promise.all(runs.map((run) => run.result()));
  expect(ended.map(({ result }) => result.receive.data[0].event_id).sort()).toEqual(["e1", "e2", "e3"]);
});

test("an event from the wrong sender or kind of source is passed over, and stays for another wait", async () => {
  const world = await createWorld({
    workflows: {
      ...awaiting({ wait: { source_kind: "human" }, input: { accept_from: ["bank"] } }),
      open: awaiting().w,
    },
  });
  await world.worker();
  const run = await world.client.invoke("w", { order: "A" });
  await world.reaches(run, isWaiting);
  await world.client.events.send("paid", { order: "A", n: 1 }, { as: "mallory", sourceKind: "human" });
  await world.client.events.send("paid", { order: "A", n: 2 }, { as: "bank" });
  await world.client.events.send("paid", { order: "A", n: 3 }, { as: "bank", sourceKind: "human" });

  expect((await run.result()).result.receive.data[0].n).toBe(3);
  const drops = (await world.client.runs.trace(run.run_id)).filter(({ kind }) => kind === "event_dropped");
  expect(drops.map(({ detail }) => detail.reason)).toEqual(["accept_from", "source_kind"]);
  expect((await world.run("open", { order: "A" })).result.receive.data[0].n).toBe(1);
});

test("delivering an event reads only the run that it is for, however many wait", async () => {
  const world = await createWorld({ workflows: awaiting() });
  const worker = await world.worker();
  const runs = await world.client.invokeMany(
    Array.from({ length: 200 }, (_, n) => ({ workflow: "w", input: { order: `${n}` } })),
  );
  await until(async () => (await world.queue("waits").getDelayedCount()) === 200);
  await worker.close();
  // Any other run that the delivery touched would fail it, and it would never get to the last.
  for (const { value } of runs.slice(0, -1))
    await world.redis.hset(`${world.prefix}:run:${value.run_id}`, "head", "unreadable");

  await world.worker();
  await world.client.events.send("paid", { order: "199" });
  expect((await runs.at(-1).value.result()).status).toBe("completed");
});

test("a wait times out, and a delay passes, under another worker than began them", async () => {
  const world = await createWorld({
    workflows: { ...awaiting({ timeout: "1s" }), later: [step("look", { delay: "1s" })] },
  });
  const worker = await world.worker();
  const [wait, delay] = await Promise.all([world.client.invoke("w", { order: "A" }), world.client.invoke("later")]);
  for (const run of [wait, delay]) await world.reaches(run, ({ status }) => status !== "pending");
  await worker.close();
  await world.worker();

  expect((await wait.result()).error).toMatchObject({ code: "R401" });
  expect(parseInt((await delay.result()).duration)).toBeGreaterThanOrEqual(1000);
  expect(await world.keys("waits:*")).toEqual([]);
});

test("heartbeats keep a wait alive, and their end fails it with R406", async () => {
  const world = await createWorld({ workflows: awaiting({ wait: { liveness: { mode: "push", interval: "500ms" } } }) });
  await world.worker();
  const run = await world.client.invoke("w", { order: "A" });
  await until(async () => {
    await world.client.events.send("paid.heartbeat", { order: "A" });
    return parseInt((await world.client.runs.show(run.run_id)).duration) > 2000;
  });
  expect(await run.result()).toMatchObject({ error: { code: "R406", reason: "liveness_lost" } });
});

test("a waiting delegate whose agent fails its probes is rolled back, and replaced", async () => {
  const wait = { event_type: "done", liveness: { mode: "probe", interval: "400ms", failure_threshold: 2 } };
  const world = await createWorld();
  world.define({
    workflows: { w: [delegate("writer", { wait, timeout: "1h", retry: { max: 1 } })] },
    agents: { writer: { health_endpoint: `${world.outside.url}/health` } },
  });
  world.outside.on("writer", ({ response }) => void response.writeHead(202).end());
  await world.worker();
  const run = await world.client.invoke("w");
  const first = await world.outside.arrival("writer");
  await world.outside.arrival("health", 4);
  expect(world.outside.all("writer")).toHaveLength(1);

  world.outside.on("health", ({ call_id }) => (call_id === first.call_id ? Promise.reject(new Error("gone")) : {}));
  const second = await world.outside.arrival("writer", 2);
  expect(second.replaces).toBe(first.call_id);
  await world.client.events.send("done", { task_id: second.call_id, text: "Here." });
  expect((await run.result()).result.writer).toMatchObject({ task_id: second.call_id, result: { text: "Here." } });
  expect(world.outside.all("undo writer").map(({ call_id }) => call_id)).toEqual([first.call_id]);
});

test.each([
  ["approve", { status: "completed", result: { constrain: { tally: { passes: 2, voters: ["ann", "bob"] } } } }],
  ["block", { status: "failed", error: { code: "F504" } }],
])("a quorum counts reviewers that ran at once, when the second says %s", async (value, expected) => {
  const reviewer = (agent) => delegate(agent, { parallel_group: "review" });
  const quorum = {
    verdicts: ["${ann.result}", "${bob.result}"],
    reviewers: ["ann", "bob"],
    vocabulary: ["approve", "block"],
    pass_values: ["approve"],
    blocking_values: ["block"],
    min_pass: 2,
    pinned_to: "${change}",
    require_model_families: ["one", "two"],
  };
  const count = step("constrain", { input: { action_on_violation: "block" }, quorum });
  const world = await createWorld({
    workflows: { w: { inputs: ["change"], steps: [reviewer("ann"), reviewer("bob"), count] } },
    agents: { ann: { read_only: true, model_family: "one" }, bob: { read_only: true, model_family: "two" } },
  });
  world.outside.on("ann", { reviewer_id: "ann", pinned: "c1", value: "approve" });
  world.outside.on("bob", { reviewer_id: "bob", pinned: "c1", value });
  await world.relay();
  expect(await world.run("w", { change: "c1" })).toMatchObject(expected);
});

test("an event that is in time counts, though no worker runs until after the deadline", async () => {
  const world = await createWorld({ workflows: awaiting({ timeout: "3s" }) });
  const worker = await world.worker();
  const run = await world.client.invoke("w", { order: "A" });
  await world.reaches(run, isWaiting);
  await worker.close();
  await world.client.events.send("paid", { order: "A" });
  expect((await run.result()).status).toBe("completed");
});

test("a waiting run that was deleted by hand keeps no event from the next", async () => {
  const world = await createWorld({ workflows: awaiting() });
  await world.worker();
  const waiting = async () => world.reaches(await world.client.invoke("w", { order: "A" }), isWaiting);
  const [deleted, next] = [await waiting(), await waiting()];
  await world.redis.del(`${world.prefix}:run:${deleted.run_id}`);
  await world.client.events.send("paid", { order: "A" });
  expect((await world.result(next)).status).toBe("completed");
});

test("the command that runs show suggests sends the event, and later steps read its fields", async () => {
  const look = step("look", { input: { order: "${receive.data[0].order: string}" } });
  const world = await createWorld({ workflows: { w: { inputs: ["order"], steps: [receive(), look] } } });
  await world.worker();
  const order = `it's "$(A)"`;
  const run = await world.reaches(await world.client.invoke("w", { order }), isWaiting);
  const [, words] = /invoq (events send .*)/.exec((await world.cli("runs", "show", run.run_id)).stdout);
  await world.cli(...execSync(`printf '%s\\n' ${words}`, { encoding: "utf8" }).trimEnd().split("\n"));
  expect((await world.outside.arrival("look")).input).toEqual({ order });
});
