import { describe, expect, test } from "vitest";
import { gated, invoke, onError, step } from "../support/steps.js";
import { checkpoint, effect, gate, loopTo, start } from "./harness.js";

describe("failure modes", () => {
  const when = (expression) => ({ failure_modes: [{ condition: "Bad.", when: expression, action: "stop" }] });

  test("the first that matches fires, and one with no trigger is documentation", () => {
    const failure_modes = [
      { condition: "Prose.", action: "rollback" },
      { condition: "Slow.", on_error: "R401", action: "rollback" },
      { condition: "Broken.", on_error: "R402", action: "stop" },
      { condition: "Always.", when: "true", action: "rollback" },
    ];
    const run = start([step("fetch", { failure_modes })]).fail("fetch");
    expect(run.traced("failure_mode_fired")).toMatchObject([{ detail: { failure_mode: 2 } }]);
    expect(run.end.code).toBe("R402");
  });

  test("one that fires on a success fails the workflow, and says which", () => {
    const run = start([step("check", when("${check.ok} == false"))]).finish("check", { ok: false });
    expect(run.end).toMatchObject({ code: "R402", message: 'failure mode 0 fired: "Bad."' });
  });

  test.each([
    ["${check.ok} == false", 0],
    ["${check.ok} != true", 1],
  ])("a step that crashed reads null: %s fires %i times", (expression, times) => {
    expect(
      start([step("check", when(expression))])
        .fail("check")
        .traced("failure_mode_fired"),
    ).toHaveLength(times);
  });

  test("they see a failure only once the retries are used up", () => {
    const run = start([step("fetch", { retry: { max: 1 }, ...loopTo("fetch") })]).fail("fetch");
    expect(run.traced("loop")).toHaveLength(0);
    expect(run.fail("fetch").traced("loop")).toHaveLength(1);
  });
});

describe("loops", () => {
  const review = (recovery) =>
    start([
      step("draft", { input: { advice: "${_recovery.advice: string}" } }),
      step(
        "review",
        loopTo(
          "draft",
          { inject_context: { advice: "${review.advice}" }, ...recovery },
          { when: "${review.ok} != true" },
        ),
      ),
    ]);

  test("a loop starts its target afresh, with the context that it injected", () => {
    const run = review({});
    const first = run.action("draft");
    const second = run.finish("draft").finish("review", { advice: "Shorter." }).action("draft");
    expect([first.inputs, second.inputs]).toEqual([{ advice: null }, { advice: "Shorter." }]);
    expect(second.idempotency_key).not.toBe(first.idempotency_key);
  });

  test("it ends R404 once max_loops is used up", () => {
    const run = review({ max_loops: 2 });
    for (let round = 0; round < 3; round++) run.finish("draft").finish("review");
    expect(run.end).toMatchObject({ code: "R404", step: 1 });
  });

  test("injected keys accumulate across loops", () => {
    const run = start([
      step("draft", { input: { context: "${_recovery.spell: string} ${_recovery.review: string}" } }),
      step("spell", loopTo("draft", { inject_context: { spell: "${draft.text}" } })),
      step("review", loopTo("draft", { inject_context: { review: "${draft.text}" } })),
    ]);
    run.finish("draft", { text: "one" }).fail("spell").finish("draft", { text: "two" }).finish("spell").fail("review");
    expect(run.action("draft").inputs).toEqual({ context: "one two" });
  });

  test("a step that is skipped the second time round has lost its output", () => {
    const once = step("greet", { condition: "${_recovery.again} == null" });
    const run = start([once, step("ask", loopTo("greet", { inject_context: { again: "${greet.done}" } }))]);
    run.finish("greet", { done: true }).fail("ask").finish("ask");
    expect(Object.keys(run.end.outputs)).toEqual(["ask"]);
  });

  test("context that grows with every loop is refused at 100 levels", () => {
    const steps = [step("grow", loopTo("grow", { max_loops: 200, inject_context: { all: "${_recovery}" } }))];
    const run = start(steps);
    while (!run.end) run.fail("grow");
    expect(run.end).toMatchObject({ code: "R402", message: "inject_context is nested over 100 deep" });
  });

  test("an approval does not carry over a loop", () => {
    const run = start([gated("pay", loopTo("pay"))])
      .approve("pay")
      .fail("pay");
    expect(run.waiting).toEqual(["approve pay"]);
    expect(run.approve("pay").finish("pay").statuses).toEqual(["failed", "executed"]);
  });
});

describe("escalation", () => {
  const ESCALATE = onError("escalate", { goto_step: "oncall" });
  const withHandler = (members, handler = {}) =>
    start({
      main: [invoke("oncall", { handler: true, ...handler }), step("fetch", members), step("thank")],
      oncall: [step("page")],
    });

  test("normal flow passes over a handler", () => {
    expect(withHandler(ESCALATE).finish("fetch").finish("thank").end.outcome).toBe("completed");
  });

  test("the handler runs in place of the remaining steps, and the run ends with the cause", () => {
    const run = withHandler(ESCALATE).fail("fetch", { code: "R401" }).finish("page");
    expect(run.end).toMatchObject({ outcome: "escalated", cause: "R401" });
  });

  test("a loop that is used up escalates with R404", () => {
    const run = withHandler(loopTo("fetch", { on_exhausted: { goto_step: "oncall" } }));
    expect(run.fail("fetch").fail("fetch").finish("page").end).toMatchObject({ outcome: "escalated", cause: "R404" });
  });

  test("a handler that is skipped still escalates, and one that fails fails the run", () => {
    expect(withHandler(ESCALATE, { condition: "false" }).fail("fetch").end.outcome).toBe("escalated");
    expect(withHandler(ESCALATE).fail("fetch").fail("page").end).toMatchObject({ code: "R402", step: 0 });
  });
});

describe("checkpoints", () => {
  const change = (name, members = {}) => effect(name, { requires_checkpoint: true, ...members });

  test("one checkpoint authorises one step, retries included; the engine asks for the next", () => {
    const run = start([checkpoint(), change("first", { retry: { max: 1 } }), change("second")]);
    run.checkpoint("checkpoint").fail("first").finish("first");
    expect(run.waiting).toEqual(["checkpoint second"]);
    expect(run.checkpoint("second").waiting).toEqual(["second"]);
  });

  test("a step that is skipped spends none", () => {
    const run = start([checkpoint(), change("first", { condition: "false" }), change("second")]);
    expect(run.checkpoint("checkpoint").waiting).toEqual(["second"]);
  });

  test("a step does not act when no checkpoint can be taken", () => {
    const run = start([checkpoint(), change("first"), change("second")]);
    expect(run.checkpoint("checkpoint").finish("first").fail("second").end.code).toBe("F501");
  });

  test("a delay invalidates them, but waiting for an approval does not", () => {
    const delayed = start([checkpoint(), change("pay", { delay: "1s" })]).checkpoint("checkpoint");
    delayed.tick(1000);
    expect(delayed.waiting).toEqual(["checkpoint pay"]);
    const approved = start([checkpoint(), gated("pay", { requires_checkpoint: true })]).checkpoint("checkpoint");
    expect(approved.approve("pay", {}, 1000).waiting).toEqual(["pay"]);
  });

  test("a rollback targets the latest checkpoint, spent or not, in whichever workflow it was taken", () => {
    const run = start({
      main: [checkpoint("outer"), invoke("child"), step("check", onError("rollback"))],
      child: [checkpoint("inner"), change("pay")],
    });
    run.checkpoint("outer").checkpoint("inner").finish("pay").fail("check");
    expect(run.action("check")).toMatchObject({ kind: "Rollback", checkpoint_id: "inner" });
  });

  test("a rollback with nothing to go back to is F503, past the failure modes", () => {
    const run = start([step("pay", { ...gate("true", "rollback"), ...loopTo("pay", {}, { when: "true" }) })]);
    expect(run.end.code).toBe("F503");
  });

  test("a rollback that the host fails is F503, with the host's reason", () => {
    const run = start([checkpoint(), step("pay", onError("rollback", { goto_step: "pay" }))]);
    run.checkpoint("checkpoint").fail("pay").fail("pay", { reason: "x-snapshot-gone" });
    expect(run.end).toMatchObject({ code: "F503", reason: "x-snapshot-gone" });
  });

  test("pause_and_checkpoint takes one and goes straight on to its recovery", () => {
    const run = start([step("fetch", onError("pause_and_checkpoint", { goto_step: "fetch" }))]).fail("fetch");
    expect(run.waiting).toEqual(["checkpoint fetch"]);
    expect(run.checkpoint("fetch").waiting).toEqual(["fetch"]);
  });
});
