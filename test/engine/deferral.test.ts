import { describe, expect, test } from "vitest";
import { deferred, gated, invoke, onError, step } from "../support/steps.js";
import { checkpoint, effect, gate, loopTo, start } from "./harness.js";

const reading = (store) => ({ input: { from: `\${${store}: object}` } });
const ESCALATE = onError("escalate", { goto_step: "oncall" });
const HANDLER = invoke("oncall", { handler: true });

function resumed(run, attendance = "attended") {
  run.resume(attendance);
  return run;
}

describe("behind a deferred step", () => {
  test.each([
    ["reads it", step("next", reading("pay"))],
    ["reads it, even with after_deferral: run", step("next", { ...reading("pay"), after_deferral: "run" })],
    ["is an effect", effect("next")],
    ["is gated", gated("next")],
    ["is delayed", step("next", { delay: "1s" })],
    ["invokes a workflow", invoke("child", { store_as: "next" })],
  ])("a step that %s waits too", (_, next) => {
    const run = start({ main: [deferred("pay"), next], child: [] });
    expect([run.end.outcome, run.deferred]).toEqual(["deferred", ["pay", "next"]]);
  });

  test("a step that the ontology orders after it waits, though it is in a nested run", () => {
    const verify = step("verify", { input: { conditions: [] } });
    const run = start({ main: [invoke("child"), verify], child: [step("constrain"), deferred("execute")] });
    expect(run.finish("constrain", { compliant: true }).deferred).toEqual(["execute", "child", "verify"]);
  });

  test("a step that only reads runs ahead, and so does one that declares it may", () => {
    const run = start([deferred("pay"), step("look"), effect("page", { after_deferral: "run" })]);
    expect(run.finish("look").finish("page").deferred).toEqual(["pay"]);
  });

  test("a failure ends the run for good, and lists what was queued", () => {
    const run = start([deferred("pay"), step("look")]).fail("look");
    expect([run.end.code, run.deferred, run.statuses]).toEqual(["R402", ["pay"], ["planned"]]);
    expect(() => run.resume("attended")).toThrow("only a run that ended deferred");
  });
});

describe("superseding", () => {
  const child = [deferred("pay"), step("look")];

  test("a loop over a deferred step leaves it in the queue once", () => {
    const run = start([deferred("pay"), step("look", loopTo("pay"))])
      .fail("look")
      .finish("look");
    expect([run.deferred, run.statuses]).toEqual([["pay"], ["rejected", "planned"]]);
  });

  test("so does the retry of an invoke", () => {
    const run = start({ main: [invoke("child", { retry: { max: 1 } })], child })
      .fail("look")
      .finish("look");
    expect([run.deferred, run.statuses]).toEqual([
      ["pay", "child"],
      ["rejected", "planned"],
    ]);
  });

  test("what a failed nested run queued stays listed when its caller escalates", () => {
    const run = start({ main: [invoke("child", ESCALATE), HANDLER], child, oncall: [] }).fail("look");
    expect([run.end.outcome, run.deferred, run.statuses]).toEqual(["escalated", ["pay"], ["planned"]]);
  });
});

describe("a resumption", () => {
  test("asks about the queued action, and carries it out under the same record", () => {
    const run = start([step("order"), deferred("pay"), effect("ship")]).finish("order");
    const [{ action_id }] = run.end.deferred;
    expect(resumed(run).action("pay").queued_action_id).toBe(action_id);
    run.approve("pay").finish("pay").finish("ship");
    expect(run.end).toMatchObject({ outcome: "completed", action_records: [{ action_id, status: "executed" }] });
  });

  test("that nobody attends defers the step again", () => {
    const run = resumed(start([deferred("pay")]), "unattended");
    expect([run.deferred, run.statuses]).toEqual([["pay"], ["planned"]]);
  });

  test("puts a mandate's step to a person with the same role", () => {
    const approver = { kind: "standing_mandate", mandate_ref: "refunds", role: "finance" };
    const run = resumed(start([deferred("pay", { approver })]).decide("pay", "unavailable"));
    expect(run.action("pay").approver).toEqual({ kind: "human", role: "finance", min_approvers: 1 });
  });

  test("runs again what ran ahead, but only if a waiting step depends on it", () => {
    const steps = [
      deferred("pay"),
      step("stock"),
      step("news"),
      step("route", reading("stock")),
      effect("ship", reading("route")),
    ];
    const run = resumed(start(steps).finish("stock").finish("news").finish("route", { via: "air" }));
    run.approve("pay").finish("pay").finish("stock").finish("route", { via: "sea" });
    expect(run.action("ship").inputs).toEqual({ from: { via: "sea" } });
  });

  test("takes a checkpoint again if the step that needs one names it, and otherwise asks for one", () => {
    const parked = (members) =>
      start([checkpoint(), deferred("pay", { requires_checkpoint: true, ...members })]).checkpoint("checkpoint");
    expect(resumed(parked(reading("checkpoint"))).waiting).toEqual(["checkpoint"]);
    expect(resumed(parked({})).approve("pay").waiting).toEqual(["checkpoint pay"]);
  });

  test("continues a nested run where it stopped", () => {
    const run = resumed(
      start({ main: [invoke("child")], child: [effect("charge"), deferred("mail")] }).finish("charge"),
    );
    expect(run.approve("mail").finish("mail").end.outputs.child.steps_executed).toEqual(["charge", "mail"]);
  });

  test("runs a deferred handler last, and ends as the escalation would have", () => {
    const run = start({ main: [HANDLER, deferred("pay"), step("look", ESCALATE)], oncall: [deferred("page")] });
    expect(run.fail("look").end).toMatchObject({ outcome: "deferred", cause: "R402" });
    resumed(run).approve("pay").finish("pay").approve("page").finish("page");
    expect(run.end).toMatchObject({ outcome: "escalated", cause: "R402" });
  });

  test("loops over no more than the steps from the target to the one that failed", () => {
    const steps = [deferred("pay"), effect("ship", loopTo("pay")), effect("page", { after_deferral: "run" })];
    const run = resumed(start(steps).finish("page")).approve("pay").finish("pay").fail("ship");
    expect(run.action("pay")).not.toHaveProperty("queued_action_id");
    expect(run.approve("pay").finish("pay").finish("ship").end.outcome).toBe("completed");
  });

  test("keeps the queued action of a step that fails and loops", () => {
    const run = resumed(start([deferred("pay", loopTo("pay"))]));
    const { queued_action_id } = run.action("pay");
    expect(run.approve("pay").fail("pay").action("pay")).toMatchObject({ queued_action_id });
  });

  test("supersedes the queued actions that an end gate cuts off", () => {
    const run = resumed(start([deferred("pay", gate("true", "end", { phase: "after" })), deferred("ship")]));
    expect(run.approve("pay").finish("pay")).toMatchObject({ deferred: [], statuses: ["executed", "rejected"] });
  });

  test("supersedes one that was kept across a loop, if a gate ends the run before it comes round", () => {
    const blocked = { ...gate("${pay.hold} == true", "stop"), ...loopTo("look", {}, { on_error: "R403" }) };
    const look = step("look", gate("${look.done} == true", "end"));
    const run = resumed(start([look, deferred("pay"), deferred("ship", blocked)]).finish("look"));
    run.approve("pay").finish("pay", { hold: true }).finish("look", { done: true });
    expect([run.end.outcome, run.statuses]).toEqual(["completed", ["executed", "rejected"]]);
  });

  test("that fails lists the queue in the order of the workflow", () => {
    const run = start([deferred("pay"), step("look"), deferred("ship", reading("look"))]).finish("look");
    expect(resumed(run, "unattended").fail("look").deferred).toEqual(["pay", "ship"]);
  });
});

describe("cancelling", () => {
  function cancelled(run) {
    run.cancel("Enough.");
    return run;
  }

  test("ends every frame at once: no retry, failure mode or handler runs", () => {
    const main = [checkpoint(), invoke("child", { retry: { max: 1 }, ...ESCALATE }), HANDLER];
    const run = start({ main, child: [step("fetch")], oncall: [step("page")] }).checkpoint("checkpoint", "c1");
    expect(cancelled(run).end).toMatchObject({ code: "R408", message: "Enough.", step: 0, checkpoint_id: "c1" });
  });

  test("a parked run closes its queued actions for good", () => {
    const run = cancelled(start([deferred("pay")]));
    expect([run.end.step, run.statuses]).toEqual([null, ["cancelled"]]);
    expect(() => run.resume("attended")).toThrow("only a run that ended deferred");
  });

  test("a step in flight leaves its idempotency key on the record", () => {
    const run = start([gated("pay")]).approve("pay");
    const { idempotency_key } = run.action("pay");
    expect(cancelled(run).end.action_records).toMatchObject([{ status: "cancelled", code: "R408", idempotency_key }]);
  });

  test("a resumption lists only the steps that it had not reached", () => {
    expect(cancelled(resumed(start([deferred("pay"), deferred("ship")]))).deferred).toEqual(["ship"]);
  });
});
