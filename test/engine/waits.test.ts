import { describe, expect, test } from "vitest";
import { delegate, step } from "../support/steps.js";
import { loopTo, start } from "./harness.js";

describe("a wait", () => {
  const PAID = { event_type: "paid", source: { kind: "api" }, order: "A-1" };
  const wait = { event_type: "paid", source_kind: "api", correlate: { order: "${order.id}" } };
  const waiting = (members = {}, id = "A-1") =>
    start([
      step("order"),
      step("receive", { wait, timeout: "1m", input: { accept_from: ["bank"] }, ...members }),
    ]).finish("order", { id });

  test("takes its event, and names as the sender whom the host vouches for", () => {
    const run = waiting().send("receive", { ...PAID, sender: "owner" }, "bank");
    expect(run.end.outputs.receive).toMatchObject({ data: [{ ...PAID, sender: "bank" }], source: "api" });
  });

  test.each([
    ["event_type", { event_type: "shipped" }, "bank"],
    ["source_kind", { source: { kind: "human" } }, "bank"],
    ["correlate.order", { order: "B-2" }, "bank"],
    ["correlate.order", { canonical: { order: "B-2" } }, "bank"],
    ["accept_from", {}, "stranger"],
    ["accept_from", { sender: "bank" }, undefined],
  ])("goes on unchanged after a miss on %s: %j from %s", (reason, difference, principal) => {
    const run = waiting();
    const before = run.action("receive");
    expect(run.send("receive", { ...PAID, ...difference }, principal).action("receive")).toEqual(before);
    expect(run.traced("event_dropped")).toMatchObject([{ detail: { reason } }]);
  });

  test("for a null value is refused, and not retried", () => {
    expect(waiting({ retry: { max: 1 } }, null).end).toMatchObject({
      code: "R402",
      message: "correlate.order is null",
    });
  });

  test("ends R401 at its timeout, and R406 if its source goes silent before that", () => {
    const run = waiting();
    run.tick(60_001);
    expect(run.end.code).toBe("R401");
    expect(waiting().answer("receive", { kind: "LivenessLost" }).end.code).toBe("R406");
    expect(waiting().answer("receive", { kind: "LivenessLost" }, 60_001).end.code).toBe("R401");
  });

  test("of a synchronize step gives the state that was agreed", () => {
    const input = { agents: ["a", "b"], state: {} };
    const run = start([step("synchronize", { input, wait: { event_type: "agreed" }, timeout: "1m" })]);
    run.send("synchronize", { event_type: "agreed", canonical: { leader: "b" } });
    expect(run.end.outputs.synchronize).toMatchObject({ agreed_state: { leader: "b" }, participants: ["a", "b"] });
  });
});

test("a delay comes before the step, and is repeated by a loop but not by a retry", () => {
  const run = start([step("poll", { delay: "1s", retry: { max: 1 }, ...loopTo("poll") })]);
  expect(run.waiting).toEqual(["sleep poll"]);
  run.tick(1000);
  expect(run.fail("poll").waiting).toEqual(["poll"]);
  expect(run.fail("poll").action("poll")).toMatchObject({ kind: "Sleep", until: 2000 });
});

describe("a waiting delegate", () => {
  const review = (members = {}) =>
    start([delegate("reviewer", { wait: { event_type: "done" }, timeout: "1m", ...members })]);
  const ACCEPTED = { accepted: true, task_id: "t1" };

  test("waits for the result of its own task, under one deadline", () => {
    const run = review().finish("reviewer", ACCEPTED, 5000).send("reviewer", { event_type: "done", task_id: "t0" });
    expect(run.action("reviewer")).toMatchObject({ correlate: { task_id: "t1" }, deadline: 60_000 });
    run.send("reviewer", { event_type: "done", task_id: "t1", verdict: "good" });
    expect(run.end.outputs.reviewer).toMatchObject({ ...ACCEPTED, result: { verdict: "good" } });
  });

  test.each([{ accepted: false, task_id: "t1" }, { accepted: true }])("fails on the reply %j", (reply) => {
    expect(review().finish("reviewer", reply).end.code).toBe("R402");
  });

  test.each([
    ["retry", { retry: { max: 1 } }],
    ["loop", loopTo("reviewer")],
  ])("names the task that a %s replaces, under a new key", (_, members) => {
    const run = review(members);
    const { idempotency_key } = run.action("reviewer");
    run.finish("reviewer", ACCEPTED).tick(60_001);
    expect(run.action("reviewer").replaces).toBe("t1");
    expect(run.action("reviewer").idempotency_key).not.toBe(idempotency_key);
  });
});
