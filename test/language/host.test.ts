import { describe, expect, test } from "vitest";
import { z } from "zod";
import { stopsWorker } from "../../src/language/diagnostic.js";
import { check, prepared, step, workflow } from "./support.js";

function declare(id, { input, output, ...members } = {}) {
  const flags = { risk: "low", mutation: false, requiresCheckpoint: false, requiresApproval: false };
  const [inputSchema, outputSchema] = [input, output].map((shape) => (shape ? z.toJSONSchema(z.object(shape)) : null));
  return { id, domain: null, ...flags, input: inputSchema, output: outputSchema, ...members };
}

const tree = z.object({
  name: z.string(),
  get children() {
    return z.array(tree);
  },
});
const host = {
  agents: ["courier"],
  declarations: [
    declare("free"),
    declare("load", {
      output: {
        note: z.string().nullable(),
        tier: z.enum(["gold", "iron"]).optional(),
        cents: z.number(),
        totals: z.record(z.string(), z.number()),
        owner: z.object({ name: z.string() }).nullable(),
        blob: z.unknown(),
        tree,
      },
    }),
    declare("refund", {
      input: { order: z.string(), cents: z.int().optional() },
      mutation: true,
      requiresApproval: true,
    }),
    declare("retrieve", { output: { etag: z.string(), data: z.object({ rows: z.array(z.string()) }) } }),
    declare("observe", { domain: "prod", risk: "high", requiresApproval: true }),
  ],
};
const refund = (bind, members) =>
  check([step("free"), step("load"), step("retrieve"), step("refund", { bind, ...members })], { host });

describe("a handler's capabilities", () => {
  test.each([
    "${free.a[0].b}",
    "${load.note}",
    "${load.tier}",
    "${load.owner.name}",
    "${load.blob.x}",
    "${load.tree.children[0].children[0].name}",
    "${retrieve.etag}",
    "${retrieve.data.rows[0]}",
  ])("%s needs no annotation", (order) => expect(refund({ order, cents: "${load.totals.net}" }).codes).toBe(""));

  test("conditions read them freely", () => {
    expect(
      refund({ order: "o" }, { condition: "${free.total} > 5 && ${load.blob} && ${retrieve.confidence} > 0" }).codes,
    ).toBe("");
  });

  test("a field that the handler does not return is found", () => {
    expect(refund({ order: "${load.notes}" }).diagnostics).toMatchObject([
      { code: "B201", suggestion: 'Did you mean "note"?' },
    ]);
  });

  test("inputs are checked against the handler's schema", () => {
    expect(refund({ order: "${load.cents}", cents: 1.5 }).codes).toBe("B203 B203");
    expect(refund({ ordr: "o" }).codes).toBe("W604 W615");
    expect(check([step("free", { bind: { anything: 1 } })], { host }).codes).toBe("");
  });

  test("their flags hold", () => {
    const { main, codes } = refund({ order: "o" }, { requires_approval: false });
    expect(codes).toBe("W602");
    expect(main.steps[3]).toMatchObject({ mutation: true, approval: { mode: "in_session" }, requiredOutputs: [] });
  });

  test.each([
    ["prod.eu", "high"],
    ["production", "low"],
    [undefined, "low"],
  ])("in the domain %s the risk is %s", (domain, risk) => {
    expect(check([step("observe", { domain })], { host }).main.steps[0].risk).toBe(risk);
  });
});

describe("what only a host can tell", () => {
  test("an unknown agent", () => {
    const steps = [step("delegate", { bind: { agent: "curier" } })];
    expect(check(steps, { host }).diagnostics).toMatchObject([
      { code: "INVOQ_UNKNOWN_AGENT", suggestion: 'Did you mean "courier"?' },
    ]);
    expect(check(steps, { host: { declarations: [] } }).codes).toBe("");
  });

  test("a step that nothing serves", () => {
    const serves = ({ capability }) => (capability === "search" ? "no handler has it." : null);
    expect(check([step("observe"), step("search")], { host: { ...host, serves } }).diagnostics).toMatchObject([
      { code: "INVOQ_UNSERVED_STEP", location: { step: 1 } },
    ]);
  });

  test.each([
    ["${constrain}", ""],
    ["${checkpoint}", "INVOQ_UNREPEATABLE_SOURCE"],
    ["${id}", "INVOQ_UNREPEATABLE_SOURCE"],
  ])("a recheck of %s", (source, codes) => {
    const approval = { approver: { kind: "human" }, recheck: { source } };
    const main = workflow([...prepared, step("mutate", { approval })], { inputs: { id: {} } });
    expect(check(main, { host }).codes).toBe(codes);
    expect(check(main).codes).toBe("");
  });

  test("a criterion that reads nothing", () => {
    const main = workflow([step("verify")], { success: ["${verify.pased}", "${verify.passed}"] });
    expect(check(main, { host }).codes).toBe("INVOQ_FAULTY_SUCCESS");
    expect(check(main).codes).toBe("");
  });
});

describe("near-misses", () => {
  const onWorkflow = (key) => workflow([], { [key]: "rollback" });
  const onStep = (key) => [step("observe", { [key]: true })];
  const inApproval = (approval) => [
    step("observe", { requires_approval: true, approval: { approver: { kind: "human" }, ...approval } }),
  ];

  test.each([
    ...["x-on-fial", "x_on_fail", "on-fail", "x-on-failure"].map((key) => [key, "x-on-fail", onWorkflow(key)]),
    ["x-on-fail on a step", "x-on-fail", onStep("x-on-fail")],
    ["x-forbid-slef", "x-forbid-self", onStep("x-forbid-slef")],
    ["requires_aproval", "requires_approval", onStep("requires_aproval")],
    ["requiresApproval", "requires_approval", onStep("requiresApproval")],
    ["aproval", "approval", onStep("aproval")],
    ["gate", "gates", onStep("gate")],
    ["conditon", "condition", onStep("conditon")],
    ["when_unatended", "when_unattended", inApproval({ when_unatended: "skip" })],
    ["min_aprovers", "min_approvers", inApproval({ approver: { kind: "human", min_aprovers: 2 } })],
    ["min_approvers one level up", "min_approvers", inApproval({ min_approvers: 2 })],
  ])("%s stops a worker", (_, near_miss, main) => {
    const { diagnostics } = check(main);
    expect(diagnostics).toMatchObject([{ code: "W604", severity: "warning", location: { near_miss } }]);
    expect(stopsWorker(diagnostics[0])).toBe(true);
  });

  test("a harmless unknown field does not", () => {
    expect(check(onStep("notes")).diagnostics.map(stopsWorker)).toEqual([false]);
  });
});

describe("slips that the standard lets pass", () => {
  const host = { declarations: [] };

  test.each([
    [{ type: "string", requird: true }, "INVOQ_MISSPELT_INPUT", 'Did you mean "required"?'],
    [{ type: "strng" }, "S303", 'Did you mean "string"?'],
  ])("in an input: %j", (order, code, suggestion) => {
    const main = workflow([], { inputs: { order, fine: { type: "array", items: {}, deprecated: true } } });
    expect(check(main, { host }).diagnostics).toMatchObject([{ code, suggestion }]);
  });

  test("in the name of a nested result", () => {
    const reading = (store) => [
      step("invoke", { workflow_id: "inner" }),
      step("explain", { bind: { conclusion: `\${invoke.result.${store}: string}` } }),
    ];
    const options = { host, others: { inner: workflow([step("observe")]) } };
    expect(check(reading("observe"), options).codes).toBe("");
    expect(check(reading("obsreve"), options).diagnostics).toMatchObject([
      { code: "INVOQ_UNKNOWN_RESULT", suggestion: 'Did you mean "observe"?', location: { step: 1 } },
    ]);
  });
});
