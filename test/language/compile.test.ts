import { expect, test } from "vitest";
import { digest } from "../../src/util/digest.js";
import { resolveTemplate } from "../../src/language/resolve.js";
import { check, prepared, step, workflow } from "./support.js";

test("a gated step gets its capability's flags and a default approval", () => {
  expect(check([...prepared, step("mutate", { requires_approval: false })]).main.steps[2]).toMatchObject({
    risk: "high",
    mutation: true,
    requiresCheckpoint: true,
    requiredOutputs: ["success", "evidence_anchors"],
    retry: { max: 0, backoff: "none" },
    approval: { approver: { kind: "human", minApprovers: 1 }, shows: null, expiresMs: null, whenUnattended: null },
  });
});

test("recovery targets become indexes, and reads cover every executable field", () => {
  const recovery = { goto_step: "search", inject_context: { a: "${retrieve}" }, on_exhausted: { goto_step: "invoke" } };
  const { main, codes } = check([
    step("observe"),
    step("search"),
    step("retrieve"),
    step("verify", {
      purpose: "Not a read: ${search}",
      gates: [{ when: "${observe} == null", action: "skip" }],
      failure_modes: [{ condition: "c", when: "!${verify.passed}", action: "stop", recovery }],
    }),
    step("invoke", { handler: true, workflow_id: "child", parallel_group: "g" }),
  ]);
  expect(codes).toBe("");
  expect(main.steps[3].reads).toEqual(["observe", "retrieve", "verify"]);
  expect(main.steps[3].failureModes[0].recovery).toMatchObject({
    kind: "loop",
    target: 1,
    maxLoops: 1,
    onExhausted: 4,
  });
  expect(main.steps[4].parallelGroup).toBeNull();
});

test("a gate on an input that shares the store's name still runs before the step", () => {
  const steps = [step("observe", { gates: [{ when: "${observe} == null", action: "stop" }] })];
  expect(check(workflow(steps, { inputs: { observe: {} } })).main.steps[0].gates[0].phase).toBe("before");
});

test("bindings keep a lone reference's type, and write others into text", () => {
  const conclusion = {
    lone: "${a.list}",
    text: "${a.name}: ${a.list[:1]} ${a.nope}",
    list: [{ "${a.name": "string}" }],
  };
  const { main } = check(workflow([step("explain", { bind: { conclusion } })], { inputs: { a: {} } }));
  expect(resolveTemplate(main.steps[0].bindings, () => ({ name: "${b}", list: [1, 2] }))).toEqual({
    conclusion: { lone: [1, 2], text: "${b}: [1] null", list: ["${b}"] },
  });
});

test("inputs, criteria and triggers are compiled", () => {
  const members = {
    inputs: { b: { type: "integer", default: 3 }, a: { type: "string", required: true } },
    success: ["All is well", "${b} > 1"],
    triggers: [{ kind: "schedule", schedule: { cron: "1-3,2 0 * * 0,7" } }],
    "x-on-fail": "rollback",
  };
  const { main } = check(workflow([], members));
  expect(main.inputs).toMatchObject([
    { name: "a", required: true },
    { name: "b", required: false, default: 3 },
  ]);
  expect(main.inputs[0].schema).toEqual({ type: "string" });
  expect(main.success.map(({ expression }) => expression?.kind)).toEqual([undefined, "compare"]);
  expect(main.triggers).toEqual([
    { kind: "schedule", attendance: null, overlap: "skip", schedule: { cron: "1,2,3 0 * * 0", timezone: "UTC" } },
  ]);
  expect(main.rollbackOnFail).toBe(true);
});

test("the order of keys is no part of a workflow's digest", () => {
  const [one, other] = [
    { a: 1, b: 2 },
    { b: 2, a: 1 },
  ].map((conclusion) => check([step("explain", { bind: { conclusion } })]).main);
  expect(digest(one)).toBe(digest(other));
});
