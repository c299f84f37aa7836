// The language on real workers. Each worker is replaced in the middle of every step.
import { expect, test } from "vitest";
import { invoke, onError, step, UNDOABLE } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const checkpoint = step("checkpoint", { input: { scope: "*" } });

test("a loop goes back with the context that it injects, and escalates when it has reached max_loops", async () => {
  const recovery = {
    goto_step: "draft",
    max_loops: 2,
    inject_context: { advice: "${review.advice}" },
    on_exhausted: { goto_step: "page" },
  };
  const review = step("review", {
    failure_modes: [{ condition: "Not good.", when: "${review.ok} != true", action: "request_more_context", recovery }],
  });
  const world = await createWorld({
    workflows: {
      w: [
        step("draft", { input: { advice: "${_recovery.advice}" } }),
        review,
        step("publish"),
        invoke("page", { handler: true }),
      ],
      page: [step("ring")],
    },
  });
  world.outside.on("review", () => ({ ok: false, advice: `try ${world.outside.all("review").length}` }));
  await world.relay();

  expect(await world.run("w")).toMatchObject({ status: "escalated", error: { code: "R404", step: "review" } });
  expect(world.outside.all("draft").map(({ input }) => input.advice)).toEqual([null, "try 1", "try 2"]);
  expect(world.outside.log.slice(-2)).toEqual(["review", "ring"]);
});

test("gates warn, end a nested run early, and stop after a step; success is reported", async () => {
  const world = await createWorld({
    workflows: {
      w: {
        steps: [invoke("inner"), step("count", { gates: [{ when: "true", action: "warn" }] })],
        success: ["${count.n} == 2", "${count.n} == 3", "The customer is happy"],
      },
      inner: [
        step("look", { gates: [{ when: "${look.empty} == true", phase: "after", action: "end" }] }),
        step("never"),
      ],
      strict: [
        step("count", { gates: [{ when: "${count.n: number} > 1", phase: "after", action: "stop" }] }),
        step("never"),
      ],
    },
  });
  world.outside.on("look", { empty: true });
  world.outside.on("count", { n: 2 });
  await world.relay();

  const run = await world.run("w");
  expect(run.result.inner.steps_executed).toEqual(["look"]);
  expect(run.success.map(({ status }) => status)).toEqual(["met", "not_met", "not_evaluated"]);
  expect(await world.run("strict")).toMatchObject({ error: { code: "R403" }, result: { count: { n: 2 } } });
  expect(world.outside.log).not.toContain("never");
});

test("a rollback undoes what came after its checkpoint and no more, and a loop can then go on", async () => {
  const check = step("check", onError("rollback", { goto_step: "change" }));
  const world = await createWorld({
    workflows: { w: [step("earlier"), checkpoint, step("change"), check] },
    capabilities: { earlier: UNDOABLE, change: UNDOABLE },
  });
  world.outside.on("check", () => (world.outside.all("check").length === 1 ? Promise.reject(new Error("wrong")) : {}));
  await world.relay();

  const run = await world.run("w");
  expect(world.outside.log).toEqual(["earlier", "change", "check", "undo change", "change", "check"]);
  expect(run.effects.map(({ status }) => status)).toEqual(["stands", "undone", "stands"]);
  expect(run.status).toBe("completed");
});

test("a handler's flags hold even where the step denies them, and each checkpoint is spent once", async () => {
  const flags = { mutation: true, requiresApproval: true, requiresCheckpoint: true };
  const world = await createWorld({
    workflows: { w: [checkpoint, step("wipe", { requires_approval: false }), step("wipe", { store_as: "again" })] },
    capabilities: { wipe: flags, checkpoint: {} },
  });
  await world.relay();
  const run = await world.run("w");
  expect(world.outside.log).toEqual(["checkpoint"]);

  await world.approve("wipe");
  await world.approve("again");
  expect((await world.result(run)).status).toBe("completed");
  expect(world.outside.log).toEqual(["checkpoint", "wipe", "checkpoint", "wipe"]);
});

test("invoke's options retry a nested run, and time it out", async () => {
  const call = (options) => step("invoke", { input: { workflow: "inner", options } });
  const world = await createWorld({
    workflows: { retried: [call({ retry: 1 })], timed: [call({ timeout: "1s" })], inner: [step("look")] },
  });
  world.outside.on("look", () => (world.outside.log.length === 1 ? Promise.reject(new Error("busy")) : {}));
  await world.relay();
  expect((await world.run("retried")).status).toBe("completed");

  world.outside.hold("look");
  expect((await world.run("timed")).error).toMatchObject({ code: "R401", step: "invoke" });
  await expect.poll(() => world.outside.all("look")[2].hungUp, { timeout: 10_000 }).toBe(true);
});

test("cancelling reaches a nested step in flight", async () => {
  const world = await createWorld({
    workflows: { w: [invoke("inner"), step("never")], inner: [step("slow", onError("stop"))] },
  });
  world.outside.hold("slow");
  await world.relay();
  const run = await world.client.invoke("w");
  const slow = await world.outside.arrival("slow");

  const { code, json } = await world.cli("runs", "cancel", run.run_id.slice(0, 10), "--reason", "Not needed", "--json");
  expect([code, json.status, json.error.code, json.error.message]).toEqual([0, "cancelled", "R408", "Not needed"]);
  await expect.poll(() => slow.hungUp, { timeout: 10_000 }).toBe(true);
  expect(world.outside.log).toEqual(["slow"]);
});

test("a misspelt safety field stops a worker, and fails validate", async () => {
  const world = await createWorld({
    workflows: { w: { steps: [step("pay", { requires_aproval: true })], "x-on-fial": "rollback" } },
  });
  const worker = await world.cli("worker");
  expect(worker.code).toBe(1);
  expect(worker.stderr).toContain('Did you mean "requires_approval"?');
  expect(worker.stderr).toContain('Did you mean "x-on-fail"?');

  const { code, json } = await world.cli("validate", "--json");
  expect([code, ...json.map(({ code }) => code)]).toEqual([1, "W604", "W604"]);
});
