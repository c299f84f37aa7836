import { describe, expect, test } from "vitest";
import { inGroup, loopTo } from "../engine/harness.js";
import { deferred, gated, invoke, onError, step } from "../support/steps.js";
import { success, World } from "./harness.js";

const statusesOf = (world) => world.approvals.map(({ step, status }) => `${step} ${status}`);

test("a vote does not cover inputs that have changed since, shown or not", () => {
  const pay = deferred("pay", {
    input: { to: "${saved: object}" },
    approval: { shows: [] },
    requires_checkpoint: true,
  });
  const world = new World([step("checkpoint", { store_as: "saved", input: { scope: "*" } }), pay], { snapshots: true });
  world.finish("saved", { size: 1 }).vote("pay").finish("saved", { size: 2 });
  expect([world.work, statusesOf(world)]).toEqual([[], ["pay superseded", "pay pending"]]);
});

describe("a step that its mandate passed on to people", () => {
  /** Approving `ship` resumes the run, which puts `pay` to its mandate once more. */
  function askedAgain() {
    const approver = { kind: "standing_mandate", mandate_ref: "policy" };
    const world = new World(inGroup(deferred("pay", { approver }), deferred("ship")));
    world.finish("mandate pay", { decision: "unavailable" }).vote("ship").finish("ship");
    return { world, mandate: world.take("mandate pay") };
  }

  test("follows a rejection that is stored before the mandate changes its mind", () => {
    const { world, mandate } = askedAgain();
    world.vote("pay", "rejected");
    mandate.report(success({ decision: "approved" }));
    expect(world).toMatchObject({ work: [], run: { status: "failed", error: { reason: "rejected" } } });
  });

  test("cannot be voted on once the mandate has approved it", () => {
    const { world, mandate } = askedAgain();
    mandate.report(success({ decision: "approved" }));
    expect([world.work, statusesOf(world)]).toEqual([["pay"], ["ship approved", "pay withdrawn"]]);
  });
});

test("a run never parks with nothing for a person to decide", () => {
  const group = inGroup(deferred("pay"), deferred("ship", onError("escalate", { goto_step: "oncall" })));
  const handler = invoke("oncall", { handler: true, input: { paid: "${pay: object}" } });
  const world = new World({
    main: [...group, step("look"), handler],
    oncall: { inputs: { paid: { type: "object" } }, steps: [] },
  });
  world.vote("ship").vote("pay").finish("look").fail("ship");
  expect(world.vote("pay").work).toEqual(["pay"]);
  world.finish("pay");
  expect(world.run.status).toBe("escalated");
});

test("a recheck does not run a step that was skipped after a loop", () => {
  const quote = step("quote", { condition: "${_recovery.again} == null" });
  const again = loopTo("quote", { inject_context: { again: "${quote.cents}" } });
  const world = new World([
    quote,
    step("check", again),
    gated("pay", { approval: { recheck: { source: "${quote}" } } }),
  ]);
  world.finish("quote", { cents: 1 }).fail("check").finish("check").vote("pay");
  expect(world.work).toEqual(["pay"]);
});
