import { describe, expect, test } from "vitest";
import { problemWithCall } from "../../src/engine/inputs.js";
import { Program } from "../../src/engine/program.js";
import { deferred, gated, invoke, onError, step } from "../support/steps.js";
import { compile, gate, start } from "./harness.js";

describe("a nested run", () => {
  const calling = (child, others = {}) => start({ main: [invoke("child"), step("thank")], child, ...others });

  test("has its own inputs and stores, and hands back those that it has", () => {
    const steps = [step("look", { input: { for: "${order}" } }), step("fix", { condition: "false" })];
    const main = [step("look"), invoke("child", { input: { order: "${look.id: string}" } })];
    const run = start({ main, child: { inputs: ["order"], steps } }).finish("look", { id: "A-1" }, 1000);
    expect(run.action("look")).toMatchObject({ frame: ["main", "child"], inputs: { for: "A-1" } });
    expect(run.finish("look", { found: true }, 1250).end.outputs).toEqual({
      look: { id: "A-1" },
      child: { result: { look: { found: true } }, steps_executed: ["look"], duration: "250ms", evidence_anchors: [] },
    });
  });

  test("that fails is R402 at the invoke step, with the child's code in the message", () => {
    expect(calling([step("look")]).fail("look", { code: "R401" }).end).toMatchObject({
      code: "R402",
      step: 0,
      message: "invoked workflow 'child' failed with R401: It broke.",
    });
  });

  test("that escalates is R402 too", () => {
    const child = [step("look", onError("escalate", { goto_step: "oncall" })), invoke("oncall", { handler: true })];
    expect(calling(child, { oncall: [] }).fail("look").end.message).toBe("invoked workflow 'child' escalated (R402)");
  });

  test("that a gate ends has succeeded", () => {
    expect(calling([step("look", gate("true", "end"))]).waiting).toEqual(["thank"]);
  });

  test("that needs a replan ends every frame", () => {
    const recheck = { source: "${quote.cents}", on_change: "replan" };
    const run = calling([step("quote"), gated("pay", { approval: { recheck } })]).finish("quote", { cents: 1 });
    expect(run.approve("pay").answer("pay", { kind: "Current", value: 2 }).end.outcome).toBe("replan_required");
  });
});

describe("a call", () => {
  const computed = (value) => {
    const input = {
      workflow: "${route.to: string}",
      input: "${route.with: object}",
      options: "${route.options: object}",
    };
    const triggers = [{ kind: "manual" }];
    const main = [step("route"), gated("invoke", { input })];
    return start({ main, child: [], manual: { triggers, steps: [] } }).finish("route", value);
  };

  test("may choose its workflow at run time", () => {
    expect(computed({ to: "child" }).approve("invoke").end.outcome).toBe("completed");
  });

  test.each([
    [{}, "names no workflow"],
    [{ to: "chld" }, "did you mean 'child'"],
    [{ to: "main" }, "already on the call path"],
    [{ to: "manual" }, "none of kind invoke"],
    [{ to: "child", with: [] }, "not an object"],
    [{ to: "child", with: { extra: 1 } }, "declares no input 'extra'"],
    [{ to: "child", options: { timeout: "soon" } }, "not a duration"],
    [{ to: "child", options: { retry: -1 } }, "options.retry"],
  ])("of %j is refused before anyone is asked to approve it", (value, message) => {
    expect(computed(value).end).toMatchObject({ code: "R402", message: expect.stringContaining(message) });
  });

  test("is refused in the fourth frame", () => {
    const three = { main: [invoke("b")], b: [invoke("c")], c: [invoke("d")] };
    expect(start({ ...three, d: [step("look")] }).waiting).toEqual(["look"]);
    expect(start({ ...three, d: [invoke("e")], e: [] }).end.message).toContain("nest at most 4 deep");
  });
});

describe("options", () => {
  const withOptions = (options, members = {}, child = [step("first"), step("second")]) =>
    start({ main: [step("invoke", { input: { workflow: "child", options }, ...members })], child });

  test("the shorter of the two timeouts limits the whole nested run", () => {
    const run = withOptions({ timeout: "5s" }, { timeout: "1m" }).finish("first", {}, 4000);
    expect(run.wakeAt()).toBe(5001);
    run.tick(5001);
    expect(run.end.code).toBe("R401");
  });

  test("the time that a nested run spends parked does not count", () => {
    const run = withOptions({ timeout: "5s" }, {}, [deferred("pay")]);
    run.resume("attended", 60_000);
    expect(run.wakeAt()).toBe(65_001);
  });

  test("retry replaces the step's own, and starts the nested run from its beginning", () => {
    const run = withOptions({ retry: 1 }, { retry: { max: 5 } })
      .finish("first")
      .fail("second");
    expect(run.waiting).toEqual(["first"]);
    expect(run.fail("first").end.code).toBe("R402");
  });

  test("retry may have a backoff", () => {
    const run = withOptions({ retry: { max: 1, backoff: "linear" } }).fail("first");
    expect(run.action("invoke")).toMatchObject({ kind: "Sleep", until: 1000 });
  });
});

test("a stored catalog that says nothing of checks on entry takes any value, as it did", () => {
  const [main] = compile({ main: { inputs: { seats: { type: "integer" } }, steps: [] } });
  const { checkInputsOnEntry, ...stored } = main;
  const problem = (workflow) =>
    problemWithCall(new Program([workflow], Infinity), "main", { seats: "twelve" }, "entry");
  expect([problem(main), problem(stored)]).toEqual([expect.stringContaining("must be integer"), null]);
});
