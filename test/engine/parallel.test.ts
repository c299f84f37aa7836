import { describe, expect, test } from "vitest";
import { deferred, gated, invoke, onError, step } from "../support/steps.js";
import { checkpoint, effect, inGroup, loopTo, start } from "./harness.js";

const reading = (store) => ({ input: { from: `\${${store}: object}` } });

describe("a parallel group", () => {
  const trip = [...inGroup(step("flight"), step("hotel"), step("car")), step("confirm")];

  test("starts all its members, and joins once the last has finished, in any order", () => {
    const run = start(trip);
    expect(run.waiting).toEqual(["flight", "hotel", "car"]);
    expect(run.finish("car").finish("flight").waiting).toEqual(["hotel"]);
    expect(run.finish("hotel").waiting).toEqual(["confirm"]);
  });

  test("runs no more than maxParallel at once, in list order", () => {
    const run = start(trip, { maxParallel: 2 });
    expect(run.waiting).toEqual(["flight", "hotel"]);
    expect(run.finish("hotel").waiting).toEqual(["flight", "car"]);
  });

  test("holds back only a member that reads a sibling", () => {
    const run = start(inGroup(step("flight"), step("hotel", reading("flight")), step("car")));
    expect(run.waiting).toEqual(["flight", "car"]);
    expect(run.finish("flight", { day: 3 }).action("hotel").inputs).toEqual({ from: { day: 3 } });
  });

  test("gives each member its own decision, and its own clock", () => {
    const run = start(inGroup(gated("flight"), gated("hotel"), step("car", { timeout: "1s", retry: { max: 1 } })));
    run.approve("hotel").tick(1001);
    expect(run.waiting).toEqual(["approve flight", "hotel", "car"]);
    expect(run.action("car").attempt).toBe(2);
  });

  test("runs the same workflow twice at once without mixing the two up", () => {
    const leg = (name) => invoke("leg", { store_as: name, input: { to: name } });
    const steps = [step("book", { input: { to: "${to}" } })];
    const run = start({ main: inGroup(leg("out"), leg("back")), leg: { inputs: ["to"], steps } });
    for (const { id, inputs } of run.pending().reverse()) run.submit(id, { kind: "Output", value: inputs });
    expect(run.end.outputs).toMatchObject({
      out: { result: { book: { to: "out" } } },
      back: { result: { book: { to: "back" } } },
    });
  });

  test("abandons its other members when one fails or escalates", () => {
    expect(start(trip).fail("hotel")).toMatchObject({ waiting: [], end: { code: "R402", step: 1 } });
    const group = inGroup(step("flight"), step("hotel", onError("escalate", { goto_step: "oncall" })));
    const run = start({ main: [...group, invoke("oncall", { handler: true })], oncall: [step("page")] });
    expect(run.fail("hotel").waiting).toEqual(["page"]);
  });

  test("defers a sibling of a deferred member only if it reads it, or they run in list order", () => {
    const steps = inGroup(deferred("flight"), effect("hotel"), effect("car", reading("flight")));
    expect(start(steps).finish("hotel").deferred).toEqual(["flight", "car"]);
    expect(start(steps, { maxParallel: 1 }).deferred).toEqual(["flight", "hotel", "car"]);
  });

  test("keeps a branch's checkpoint from its siblings", () => {
    const run = start([checkpoint("before"), ...inGroup(checkpoint("branch"), step("hotel", onError("rollback")))]);
    run.checkpoint("before").checkpoint("branch").fail("hotel");
    expect(run.action("hotel").checkpoint_id).toBe("before");
  });
});

describe("a loop from a member", () => {
  test("to itself leaves its siblings alone, finished or not", () => {
    const run = start(inGroup(step("flight", loopTo("flight")), effect("hotel"), effect("car")));
    const { id } = run.action("car");
    expect(run.finish("hotel").fail("flight").action("car").id).toBe(id);
    expect(run.finish("flight").finish("car").end.outcome).toBe("completed");
  });

  test("runs again the later siblings that depend on what it changes, and no others", () => {
    const later = [step("tax", reading("quote")), step("total", reading("tax")), effect("reserve")];
    const run = start(inGroup(step("quote"), step("check", loopTo("quote")), ...later));
    run.finish("quote").finish("tax").finish("total").finish("reserve").fail("check");
    run.finish("quote").finish("check").finish("tax").finish("total");
    expect(run.end).toMatchObject({ outcome: "completed", outputs: { reserve: {} } });
  });

  test("to a step before the group stops the whole group, and starts it again", () => {
    const run = start([step("dates"), ...inGroup(step("flight"), step("hotel", loopTo("dates")))]);
    expect(run.finish("dates").fail("hotel").waiting).toEqual(["dates"]);
    expect(run.finish("dates").waiting).toEqual(["flight", "hotel"]);
  });
});
