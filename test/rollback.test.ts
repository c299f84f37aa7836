import { expect, test } from "vitest";
import { delegate, invoke, onError, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const undoable = (...names) => Object.fromEntries(names.map((name) => [name, UNDOABLE]));
const allOrNothing = (...steps) => ({ steps, "x-on-fail": "rollback" });
const statuses = ({ effects }) => Object.fromEntries(effects.map(({ step, status }) => [step, status]));
const checkpoint = (members?) => step("checkpoint", { input: { scope: "*" }, ...members });

test("a success after the timeout never makes the call a success, and is undone again", async () => {
  const world = await createWorld({ agents: { courier: { timeout: "1s" } } });
  const release = world.outside.hold("courier");
  await world.worker();
  const call = await (await world.client.invokeAgent("courier", "Book it")).result();
  expect(call).toMatchObject({ status: "failed", error: { error_code: "timeout" }, rollback_status: "completed" });

  release({ booking: "P-1" });
  await world.outside.arrival("undo courier", 2);
  expect(world.outside.all("undo courier")).toMatchObject([
    { call_id: call.call_id, output: null },
    { call_id: call.call_id, output: { booking: "P-1" } },
  ]);
  expect((await world.client.runs.showCall(call.call_id)).status).toBe("failed");
  expect((await world.client.inbox.list())[0].message).toContain("being undone again");
});

test("an undo waits for a handler that is still running, and gets what it recorded and returned", async () => {
  const undone = [];
  const book = {
    id: "book",
    mutation: true,
    async run(_, ctx) {
      await ctx.recordEffect({ seat: 7 });
      await new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
      await until(async () => (await world.client.runs.show(ctx.runId)).status === "compensating");
      return {
        refused: await ctx.recordEffect({ seat: 8 }).catch(({ message }) => message),
        undoneSoFar: undone.length,
      };
    },
    compensate: (what) => void undone.push(what),
  };
  const world = await createWorld({ workflows: { w: [step("book", { timeout: "1s" })] }, handlers: [book] });
  await world.worker();

  expect(await world.run("w")).toMatchObject({ error: { code: "R401" }, result: {}, rollback_status: "completed" });
  expect(undone).toMatchObject([
    { effects: [{ seat: 7 }], output: { refused: expect.stringContaining("must not act"), undoneSoFar: 0 } },
  ]);
});

test("an effect that finishes after its worker has closed is undone again, and people are told", async () => {
  const { promise: finish, resolve } = withResolvers();
  const undone = [];
  const started = withResolvers();
  const book = {
    id: "book",
    mutation: true,
    run: () => (started.resolve(), finish),
    compensate: ({ output }) => void undone.push(output),
  };
  const world = await createWorld({ workflows: { w: [step("book")] }, handlers: [book] });
  const closing = await world.worker();
  const run = await world.client.invoke("w");
  await started.promise;
  await closing.close();
  await world.worker();
  expect((await run.result()).error.reason).toBe("outcome_unknown");

  resolve({ seat: 7 });
  await until(() => undone.length === 2);
  expect(undone).toEqual([null, { seat: 7 }]);
  expect((await world.client.inbox.list())[0].message).toContain("It is being undone again");
});

function withResolvers() {
  let resolve;
  return { promise: new Promise((settle) => (resolve = settle)), resolve };
}

test("effects are undone newest first, nested ones too, though the worker is killed on the way", async () => {
  const world = await createWorld({
    workflows: { w: allOrNothing(step("a"), invoke("inner"), step("d")), inner: [step("b"), step("c")] },
    capabilities: undoable("a", "b", "c", "d"),
  });
  world.outside.fail("d");
  const release = world.outside.hold("undo c");
  const doomed = await world.workerProcess();
  const run = await world.client.invoke("w");
  await world.outside.arrival("undo c");
  await doomed.kill();
  release({});
  await world.workerProcess();

  expect(await run.result()).toMatchObject({
    status: "failed",
    error: { code: "R402", step: "d" },
    rollback_status: "completed",
  });
  expect(world.outside.log).toEqual(["a", "b", "c", "d", "undo d", "undo c", "undo c", "undo b", "undo a"]);
  expect(world.outside.all("undo b")[0].key).toBe(world.outside.all("b")[0].key);
  expect(await world.client.inbox.list()).toEqual([]);
});

test("cancelled after two of three effects, and again during the undo, both undos finish", async () => {
  const world = await createWorld({
    workflows: { w: [step("a"), step("b"), step("c", { delay: "1h" })] },
    capabilities: undoable("a", "b", "c"),
  });
  const release = world.outside.hold("undo b");
  await world.worker();
  const run = await world.client.invoke("w", {}, { onFail: "rollback" });
  await world.reaches(run, ({ status }) => status === "waiting");
  await world.client.runs.cancel(run.run_id);
  await world.outside.arrival("undo b");
  expect((await world.client.runs.cancel(run.run_id)).status).toBe("compensating");
  release({});

  expect(await run.result()).toMatchObject({ status: "cancelled", rollback_status: "completed" });
  expect(world.outside.log).toEqual(["a", "b", "undo b", "undo a"]);
});

test.each(["retry", "resolve"])(
  "an undo that always fails stops the chain with one critical alert, until rollbacks %s",
  async (verb) => {
    const world = await createWorld({
      workflows: { w: allOrNothing(step("a"), step("b"), step("check")) },
      capabilities: undoable("a", "b"),
    });
    world.outside.fail("check");
    world.outside.fail("undo b");
    await world.worker();
    const run = await world.run("w");
    expect(run).toMatchObject({
      status: "failed",
      error: { code: "F503", cause: { step: "check" } },
      rollback_status: "failed",
    });
    expect(world.outside.log.slice(3)).toEqual(["undo b", "undo b"]);
    expect(await world.client.inbox.list()).toMatchObject([
      { severity: "critical", needs_person: true, message: expect.stringContaining("w > a") },
    ]);

    world.outside.on("undo b", {});
    await world.client.rollbacks[verb](
      run.waiting_for[0].rollback_id,
      verb === "resolve" ? { note: "Done by hand." } : {},
    );
    await world.reaches(run, (now) => statuses(now).a === "undone" && statuses(now).b === "undone");
    expect(world.outside.log.slice(5)).toEqual(verb === "retry" ? ["undo b", "undo a"] : ["undo a"]);
    expect(await world.client.inbox.list({ all: true })).toMatchObject([{ acknowledged_by: "invoq" }]);
  },
);

test("a sibling's effect in flight is stopped before any undoing starts, and is undone too", async () => {
  const group = { parallel_group: "g" };
  const world = await createWorld({
    workflows: { w: allOrNothing(step("first"), step("slow", group), step("broken", group)) },
    capabilities: undoable("first", "slow"),
  });
  world.outside.hold("slow");
  world.outside.on("broken", () => world.outside.arrival("slow").then(() => Promise.reject(new Error("no"))));
  world.outside.on("undo slow", () =>
    world.outside.all("slow")[0].hungUp ? {} : Promise.reject(new Error("still running")),
  );
  await world.worker();

  const run = await world.run("w");
  expect(world.outside.log.slice(3)).toEqual(["undo slow", "undo first"]);
  expect(statuses(run)).toEqual({ first: "undone", slow: "undone" });
});

test.each([
  [{ cents: 1n }, "output.cents is a BigInt"],
  [{ text: "x".repeat(5_000_000) }, "larger than the limit of 4194304 bytes"],
])("an effect whose output cannot be stored runs once, and stands (%#)", async (output, message) => {
  const log = [];
  const pay = {
    id: "pay",
    mutation: true,
    run: () => (log.push("pay"), output),
    compensate: () => void log.push("undo"),
  };
  const world = await createWorld({ workflows: { w: [step("pay", { retry: { max: 3 } })] }, handlers: [pay] });
  await world.worker();
  expect((await world.run("w")).suspension.message).toContain(message);
  expect(log).toEqual(["pay"]);
});

test.each([
  [UNDOABLE, ["act", "check", "undo act", "act", "check"], "completed"],
  [{ mutation: true }, ["act", "check"], "failed"],
])("an invoke is retried only once its nested run's effect is undone (%j)", async (act, log, status) => {
  const world = await createWorld({
    workflows: { w: [invoke("inner", { retry: { max: 1 } })], inner: [step("act"), step("check")] },
    capabilities: { act },
  });
  world.outside.on("check", () => (world.outside.all("check").length === 1 ? Promise.reject(new Error("no")) : {}));
  await world.worker();
  expect((await world.run("w")).status).toBe(status);
  expect(world.outside.log).toEqual(log);
});

test.each([
  ["is undone before each retry, under a new key", UNDOABLE, {}, ["pay", "undo pay", "pay", "undo pay"], 2],
  [
    "that is idempotent is retried under one key, and undone at the end",
    { ...UNDOABLE, idempotent: true },
    {},
    ["pay", "pay", "undo pay"],
    1,
  ],
  ["that cannot be undone is not retried", { mutation: true }, {}, ["pay"], 1],
  ["that says it did nothing is retried, and not undone", UNDOABLE, { acted: false }, ["pay", "pay"], 2],
])("a failing effect %s", async (_, pay, says, log, keys) => {
  const world = await createWorld({ workflows: { w: [step("pay", { retry: { max: 1 } })] }, capabilities: { pay } });
  world.outside.fail("pay", "declined", says);
  await world.worker();
  expect((await world.run("w")).error.message).toBe("declined");
  expect(world.outside.log).toEqual(log);
  expect(new Set(world.outside.requests.map(({ key }) => key)).size).toBe(keys);
});

test("without x-on-fail effects stay, a person is told which, and runs rollback undoes what can be", async () => {
  const world = await createWorld({
    workflows: { w: [step("pay"), step("mail"), delegate("courier"), step("check")] },
    capabilities: { pay: UNDOABLE, mail: { mutation: true } },
    agents: { courier: {} },
  });
  world.outside.fail("check");
  await world.worker();
  const run = await world.run("w");
  expect(statuses(run)).toEqual({ pay: "stands", mail: "stands", courier: "stands" });
  const [alert] = await world.client.inbox.list();
  expect(alert).toMatchObject({ needs_person: true, message: expect.stringMatching(/w > pay.*w > mail.*w > courier/) });

  const { code, json } = await world.cli("runs", "rollback", run.run_id, "--json");
  expect([code, json.rollback_status, statuses(json)]).toEqual([
    0,
    "unavailable",
    { pay: "undone", mail: "stands", courier: "undone" },
  ]);
  expect(world.outside.log.slice(4)).toEqual(["undo courier", "undo pay"]);
  expect((await world.cli("inbox", "ack", alert.id, "--json")).json.acknowledged).toBe(true);
  expect(await world.client.inbox.list()).toEqual([]);
});

test("a failed undo does not hide what else is left standing", async () => {
  const world = await createWorld({ workflows: { w: [step("a"), step("b")] }, capabilities: undoable("a", "b") });
  for (const name of ["b", "undo b"]) world.outside.fail(name);
  await world.worker();
  await world.run("w");
  const said = (await world.client.inbox.list()).map(({ message }) => message).join("\n");
  expect(said).toContain("w > a");
  expect(said).toContain("w > b");
});

test("a nested workflow undoes itself before its caller escalates, and the handler's own effect stays", async () => {
  const world = await createWorld({
    workflows: {
      w: allOrNothing(
        step("a"),
        invoke("inner", onError("escalate", { goto_step: "page" })),
        invoke("page", { handler: true }),
      ),
      inner: allOrNothing(step("b"), step("check")),
      page: [step("ring")],
    },
    capabilities: undoable("a", "b", "ring"),
  });
  world.outside.fail("check");
  await world.worker();
  expect(await world.run("w")).toMatchObject({ status: "escalated", rollback_status: "completed" });
  expect(world.outside.log).toEqual(["a", "b", "check", "undo b", "ring", "undo a"]);
});

test("in a group, a rollback takes only its own branch's effects", async () => {
  const group = { parallel_group: "g" };
  const world = await createWorld({
    workflows: {
      w: [step("other", group), invoke("branch", group)],
      branch: [
        checkpoint(),
        step("own"),
        step("rollback", { input: { checkpoint_id: "${checkpoint.checkpoint_id}" } }),
      ],
    },
    capabilities: undoable("other", "own"),
  });
  world.outside.on("other", () => world.outside.arrival("undo own").then(() => ({})));
  await world.worker();

  const run = await world.run("w");
  expect(statuses(run)).toEqual({ other: "stands", own: "undone" });
  expect(run.result.branch.result.rollback).toMatchObject({ restored: true, unrestored: [] });
});

test("to reach before its group, a rollback first stops the siblings", async () => {
  const group = { parallel_group: "g" };
  const world = await createWorld({
    workflows: {
      w: [checkpoint(), step("first"), step("other", group), step("check", { ...group, ...onError("rollback") })],
    },
    capabilities: undoable("first", "other"),
  });
  world.outside.hold("other");
  world.outside.on("check", () => world.outside.arrival("other").then(() => Promise.reject(new Error("no"))));
  await world.worker();
  expect((await world.run("w")).error.step).toBe("check");
  expect(world.outside.log.slice(3)).toEqual(["undo other", "undo first"]);
});

test.each([
  ["counts as undone if a handler's checkpoint restored it", { checkpoint: {}, rollback: {} }, "undone", 0],
  ["stands otherwise, and the chain goes on", {}, "stands", 1],
])("an effect with no undo of its own %s", async (_, snapshots, status, alerts) => {
  const world = await createWorld({
    workflows: { w: [checkpoint(), step("a"), step("write"), step("check", onError("rollback"))] },
    capabilities: { a: UNDOABLE, write: { mutation: true }, ...snapshots },
  });
  world.outside.fail("check");
  await world.worker();
  expect(statuses(await world.run("w"))).toEqual({ a: "undone", write: status });
  expect(await world.client.inbox.list()).toHaveLength(alerts);
});

test("a compensation that says retrying is pointless fails at once", async () => {
  const world = await createWorld({ workflows: { w: [step("pay")] }, capabilities: undoable("pay") });
  world.outside.fail("pay");
  world.outside.fail("undo pay", "too late", { retry: false });
  await world.worker();
  expect((await world.run("w")).effects).toMatchObject([
    { rollback_status: "failed", attempts: [{ error: "too late" }] },
  ]);
});
