import { describe, expect, test } from "vitest";
import { digest } from "../../src/util/digest.js";
import { gated, step } from "../support/steps.js";
import { start } from "./harness.js";

describe("a decision", () => {
  const payout = (members = {}) => start([gated("pay", { input: { cents: 250 }, ...members })]);

  test("is about the step's inputs, or about what it shows instead", () => {
    expect(payout().action("pay")).toMatchObject({ shown: [{ cents: 250 }], digest: digest([{ cents: 250 }]) });
    const run = start([step("order"), gated("pay", { approval: { shows: ["${order.lines}", "${order.memo}"] } })]);
    expect(run.finish("order", { lines: [1, 2] }).action("pay").shown).toEqual([[1, 2], null]);
  });

  test.each([
    ["is a rejection", { decision: "rejected" }],
    ["is no known word", { decision: "yes" }],
    ["is about other values", { digest: digest([{ cents: 1 }]) }],
    ["has too few approvers", { approvers: ["dana"] }],
    ["counts one approver twice", { approvers: ["dana", "dana"] }],
  ])("that %s lets nothing act, and is not retried", (_, flaw) => {
    const run = payout({ approver: { min_approvers: 2 }, retry: { max: 1 } });
    run.approve("pay", { approvers: ["dana", "eli"], ...flaw });
    expect([run.end.code, run.statuses]).toEqual(["F502", ["rejected"]]);
  });

  test("counts once in a run", () => {
    const run = start([gated("pay"), gated("ship")])
      .approve("pay", { decision_id: "once" })
      .finish("pay");
    expect(run.approve("ship", { decision_id: "once" }).statuses).toEqual(["executed", "rejected"]);
  });

  test("covers the step's retries", () => {
    expect(
      payout({ retry: { max: 1 } })
        .approve("pay")
        .fail("pay").waiting,
    ).toEqual(["pay"]);
  });

  test("is in time until the request has expired", () => {
    const expiring = () => payout({ approval: { expires: "1s" } });
    expect(expiring().approve("pay", {}, 1000).waiting).toEqual(["pay"]);
    expect(expiring().approve("pay", {}, 1001).statuses).toEqual(["expired"]);
    const unanswered = expiring();
    unanswered.tick(unanswered.wakeAt());
    expect([unanswered.end.code, unanswered.statuses]).toEqual(["F502", ["expired"]]);
  });

  test("does not count against the step's timeout", () => {
    expect(payout({ timeout: "1s" }).approve("pay", {}, 60_000).action("pay").deadline).toBe(61_000);
  });

  test("is recorded with when it was made, and the record with when the step ended", () => {
    const run = payout({ approval: { expires: "1m" } })
      .approve("pay", {}, 1000)
      .finish("pay", {}, 2000);
    expect(run.end.action_records).toMatchObject([
      {
        status: "executed",
        timestamp: "1970-01-01T00:00:02.000Z",
        idempotency_key: "run-1:2",
        approval: {
          approvers: ["dana"],
          decided_at: "1970-01-01T00:00:01.000Z",
          expires_at: "1970-01-01T00:01:00.000Z",
        },
      },
    ]);
  });
});

describe("who is asked", () => {
  const MANDATE = { kind: "standing_mandate", mandate_ref: "small-refunds" };
  const payout = (attendance, when_unattended, approver = {}) =>
    start([gated("pay", { approver, approval: { when_unattended } })], { attendance });

  test.each([
    ["attended", "skip", "RequestApproval"],
    ["auto", undefined, "RequestApproval"],
    ["auto", "skip", "completed"],
    ["unattended", undefined, "F502"],
    ["unattended", "skip", "completed"],
    ["unattended", "defer_to_queue", "deferred"],
  ])("with attendance %s and when_unattended %s, a person's step leads to %s", (attendance, plan, result) => {
    const { outcome, code, kind } = payout(attendance, plan).next();
    expect(outcome ?? code ?? kind).toBe(result);
  });

  test("a mandate is asked though nobody attends", () => {
    const run = payout("unattended", "fail", MANDATE);
    expect(run.action("pay").approver).toMatchObject(MANDATE);
    expect(run.approve("pay").waiting).toEqual(["pay"]);
  });

  test("when_unattended applies to a mandate that is unavailable, not to one that says no", () => {
    expect(payout("unattended", "skip", MANDATE).decide("pay", "unavailable").end.outcome).toBe("completed");
    expect(payout("unattended", "skip", MANDATE).decide("pay", "rejected").end.code).toBe("F502");
  });

  test("with no plan, an unavailable mandate hands over to a person under auto, and fails an attended run", () => {
    expect(payout("auto", undefined, MANDATE).decide("pay", "unavailable").action("pay").approver.kind).toBe("human");
    expect(payout("attended", undefined, MANDATE).decide("pay", "unavailable").end.code).toBe("F502");
  });
});

describe("a recheck", () => {
  const QUOTED = { version: 1, cents: 250 };
  const RAISED = { version: 1, cents: 900 };
  const approved = (recheck = {}) =>
    start([step("quote"), gated("pay", { approval: { recheck: { source: "${quote.price}", ...recheck } } })])
      .finish("quote", { price: QUOTED })
      .approve("pay");
  const reread = (run, value) => run.answer("pay", { kind: "Current", value });

  test("lets the step act when its source is unchanged", () => {
    expect(reread(approved(), { cents: 250, version: 1 }).waiting).toEqual(["pay"]);
  });

  test("by version looks at nothing else", () => {
    expect(reread(approved({ compare: "version" }), RAISED).waiting).toEqual(["pay"]);
    expect(reread(approved({ compare: "version" }), { version: 2 }).waiting).toEqual(["approve pay"]);
  });

  test("asks again, showing the change, and then compares with the new value", () => {
    const run = reread(approved(), RAISED);
    expect(run.action("pay").shown).toEqual([{}, { recheck: { previous: QUOTED, current: RAISED } }]);
    expect(reread(run.approve("pay"), RAISED).finish("pay").statuses).toEqual(["expired", "executed"]);
  });

  test.each([
    ["stop", { code: "F502" }],
    ["replan", { outcome: "replan_required" }],
  ])("with on_change %s ends the run without acting", (on_change, end) => {
    expect(reread(approved({ on_change }), RAISED)).toMatchObject({ end, statuses: ["expired"] });
  });

  test("that cannot read its source lets nothing act", () => {
    expect(approved().fail("pay").end.code).toBe("F502");
  });
});
