import { describe, expect, test } from "vitest";
import { step } from "../support/steps.js";
import { checkpoint, gate, start } from "./harness.js";

const nested = (depth) => (depth === 0 ? 0 : [nested(depth - 1)]);

describe("bindings", () => {
  test("a lone reference keeps its type, text around one makes a string, and what is missing reads null", () => {
    const input = { cents: "${order.cents: number}", note: "Pay ${order.cents: number}, ${order.memo: string}" };
    const run = start([step("order"), step("pay", { input })]).finish("order", { cents: 250 });
    expect(run.action("pay").inputs).toEqual({ cents: 250, note: "Pay 250, null" });
  });

  test("a default fills in an omitted input, but not an explicit null", () => {
    const inputs = { currency: { type: "string", default: "EUR" }, memo: { type: "string", default: "none" } };
    const steps = [step("pay", { input: { currency: "${currency}", memo: "${memo}" } })];
    const run = start({ main: { inputs, steps } }, { inputs: { memo: null } });
    expect(run.action("pay").inputs).toEqual({ currency: "EUR", memo: null });
  });

  test.each([
    [99, ["wrap"], undefined],
    [100, [], "R402"],
  ])("inputs may nest 100 deep: a value %i deep, inside the bindings", (depth, waiting, code) => {
    const steps = [step("wrap", { input: { tree: "${tree}" }, retry: { max: 1 } })];
    const run = start({ main: { inputs: { tree: { type: "array" } }, steps } }, { inputs: { tree: nested(depth) } });
    expect([run.waiting, run.end?.code]).toEqual([waiting, code]);
  });
});

describe("conditions", () => {
  const withCondition = (members = {}) =>
    start([step("order"), step("pay", { condition: "${order.cents: number} > 0", ...members }), step("thank")]);

  test("a false condition skips the step, which has no output", () => {
    const run = withCondition().finish("order", { cents: 0 }).finish("thank");
    expect(Object.keys(run.end.outputs)).toEqual(["order", "thank"]);
  });

  test("with skip_if_false off, it fails the step", () => {
    const run = withCondition({ skip_if_false: false }).finish("order", { cents: 0 });
    expect(run.end).toMatchObject({ code: "R403", step: 1 });
  });

  test("a condition that errs counts as false, and is traced", () => {
    const run = withCondition().finish("order", { cents: "many" });
    expect(run.waiting).toEqual(["thank"]);
    expect(run.traced("expression_error")).toMatchObject([{ step: "pay", detail: { code: "R405" } }]);
  });
});

describe("gates", () => {
  const LARGE = "${order.cents: number} > 100";
  const guarded = (members, cents) =>
    start([step("order"), step("pay", members), step("thank")]).finish("order", { cents });

  test.each([
    ["warn", ["pay"], null],
    ["skip", ["thank"], null],
    ["stop", [], { code: "R403", message: "Too much." }],
    ["end", [], { outcome: "completed", ended: { step: 1, message: "Too much." } }],
  ])("a %s gate acts before the step, and only if it fires", (action, waiting, end) => {
    const members = gate(LARGE, action, { message: "Too much." });
    expect(guarded(members, 500)).toMatchObject({ waiting, end });
    expect(guarded(members, 5).waiting).toEqual(["pay"]);
  });

  test("the first gate that does more than warn decides", () => {
    const run = guarded({ gates: ["warn", "skip", "stop"].map((action) => ({ when: LARGE, action })) }, 500);
    expect(run.traced("gate_fired").map(({ detail }) => detail.action)).toEqual(["warn", "skip"]);
    expect(run.waiting).toEqual(["thank"]);
  });

  test("an error fires a gate, unless that would pass for a clean end", () => {
    expect(guarded(gate(LARGE, "stop"), "many").end.code).toBe("R403");
    expect(guarded(gate(LARGE, "end"), "many").waiting).toEqual(["pay"]);
  });

  test("a gate that reads its own step runs after it, and an end keeps the output", () => {
    const run = guarded(gate("${pay.last} == true", "end"), 5).finish("pay", { last: true });
    expect(run.end).toMatchObject({ outcome: "completed", outputs: { pay: { last: true } }, ended: { step: 1 } });
  });

  test("a failure mode that fires overrides an end", () => {
    const failure_modes = [{ condition: "Declined.", when: "${pay.declined} == true", action: "stop" }];
    const run = guarded({ ...gate("true", "end", { phase: "after" }), failure_modes }, 5);
    expect(run.finish("pay", { declined: true }).end.code).toBe("R402");
  });

  test("a rollback gate restores the latest checkpoint, and then fails the step", () => {
    const run = start([checkpoint("old"), checkpoint("new"), step("pay", gate("true", "rollback"))]);
    expect(run.checkpoint("old").checkpoint("new").action("pay")).toMatchObject({
      kind: "Rollback",
      checkpoint_id: "new",
    });
    expect(run.answer("pay", { kind: "RolledBack" }).end.code).toBe("R403");
  });
});

describe("attempts", () => {
  test.each([
    ["linear", [1000, 2000, 3000]],
    ["exponential", [1000, 2000, 4000]],
  ])("%s backoff pauses %j ms, each from the time of the failure", (backoff, pauses) => {
    const run = start([step("fetch", { retry: { max: 3, backoff } })]);
    for (const [index, pause] of pauses.entries()) {
      const failedAt = (index + 1) * 10_000;
      expect(run.fail("fetch", {}, failedAt).wakeAt()).toBe(failedAt + pause);
      expect(run.tick(failedAt + pause - 1)).toBe(false);
      run.tick(failedAt + pause);
    }
    expect(run.fail("fetch").end).toMatchObject({ code: "R402", message: "It broke." });
  });

  test("a retry keeps the idempotency key, and gets a deadline of its own", () => {
    const run = start([step("fetch", { retry: { max: 1 }, timeout: "5s" })]);
    const { idempotency_key } = run.action("fetch");
    expect(run.fail("fetch", {}, 2000).action("fetch")).toMatchObject({ attempt: 2, idempotency_key, deadline: 7000 });
  });

  test("an answer is in time at its deadline, and R401 a millisecond later, whatever it says", () => {
    const timed = () => start([step("fetch", { timeout: "5s" })]);
    expect(timed().finish("fetch", {}, 5000).end.outcome).toBe("completed");
    expect(timed().finish("fetch", {}, 5001).end.code).toBe("R401");
    expect(timed().fail("fetch", {}, 5001).end.code).toBe("R401");
  });

  test("an output that breaks the capability's contract is a failure that can be retried", () => {
    const run = start([step("recall", { input: { key: "k" }, retry: { max: 1 } })]).finish("recall", {});
    expect(run.answer("recall", { kind: "Output", value: [] }).end.code).toBe("R402");
    expect(run.traced("retry")).toMatchObject([{ detail: { message: "its output lacks data" } }]);
  });

  test("a host's own error code becomes R402, and its reason is passed on", () => {
    const run = start([step("fetch")]).fail("fetch", { code: "F504", reason: "over_capacity" });
    expect(run.end).toMatchObject({ code: "R402", reason: "over_capacity" });
  });
});
