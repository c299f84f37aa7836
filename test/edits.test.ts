import { describe, expect, test } from "vitest";
import { z } from "zod";
import { code, fail, setUp, STAGES } from "./code/support.js";
import { createServedWorld, refusal } from "./server/support.js";
import { audited } from "./support/audit.js";
import { deferred, delegate, gated, invoke, step } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const KIT = "the test kit";
const flags = { pay: { input: z.object({ n: z.int().min(1), to: z.string() }) } };
const paying = { input: { n: 100, to: "ada" }, "x-editable": ["n"] };
const payInCode = (options = {}) =>
  code("w", (_, flow) =>
    flow.step("pay", paying.input, { ...options, approval: { editable: ["n"], ...options.approval } }),
  );
const KINDS = {
  "a step that waits in place": (members, approver?) => [
    [],
    { w: [gated("pay", { ...paying, ...members, approver })] },
  ],
  "a deferred step": (members, approver?) => [[], { w: [deferred("pay", { ...paying, ...members, approver })] }],
  "a call in code": (members, approver?) => [
    payInCode({ ...members, approval: { minApprovers: approver?.min_approvers } }),
    {},
  ],
};

async function parked(stage, [definitions, yaml], does = {}) {
  const set = await setUp(stage, definitions, { yaml, flags, does });
  const run = await set.invoq.invoke("w");
  const [{ approval_id: id }] = (await run.settled()).approvals;
  return { ...set, run, id, approve: (as, set_?, at = id) => set.invoq.approvals.approve(at, { as, set: set_ }) };
}

describe.each(Object.entries(KINDS))("%s", (_, define) => {
  test.each(STAGES)(
    "acts on the edited value in every attempt and its undo, and the audit log has both, on %s",
    async (stage) => {
      let attempts = 0;
      const pay = () => (attempts++ === 0 ? Promise.reject(new Error("once")) : undefined);
      const { invoq, run, id, approve, log } = await parked(stage, define({ retry: { max: 1 } }), { pay });
      expect(await approve("dana", { n: 80 })).toMatchObject({
        approval_id: id,
        status: "approved",
        editable: ["n"],
        edited: { n: 80 },
        inputs: { n: 80, to: "ada" },
        shown: [{ n: 80, to: "ada" }],
        changes: [{ path: "inputs.n", was: 100, now: 80 }],
      });
      expect([(await run.result()).status, log]).toEqual(["completed", ["pay 80", "undo pay 80", "pay 80"]]);
      expect((await invoq.runs.steps(run.run_id)).at(-1).input).toEqual({ n: 80, to: "ada" });
      expect(await audited(invoq)).toMatchObject([
        { type: "approval.requested", inputs: { n: 100 } },
        { type: "approval.edited", by: "dana", was: { n: 100 }, inputs: { n: 80 } },
        { type: "approval.vote" },
        { type: "approval.approved" },
      ]);
    },
  );

  test("loses its votes to an edit, and cannot be approved by someone who read the old values", async () => {
    const { invoq, run, id, approve, log } = await parked(KIT, define({}, { min_approvers: 2 }));
    await approve("dana");
    const second = await approve("erin", { n: 80 });
    expect(second).toMatchObject({ status: "pending", supersedes: id, votes: [{ by: "erin" }] });
    await expect(approve("finn")).rejects.toThrow(/superseded/);
    expect((await invoq.approvals.show(id)).asked_again).toBe(second.approval_id);
    await expect(approve("erin", { n: 80 }, second.approval_id)).rejects.toThrow(/already/);

    const third = await approve("erin", { n: 70 }, second.approval_id);
    expect(await invoq.approvals.list()).toMatchObject([{ approval_id: third.approval_id, votes: { length: 1 } }]);
    await invoq.clock.advance("1h");
    expect(log).toEqual([]);
    await approve("dana", undefined, third.approval_id);
    expect([(await run.result()).status, log]).toEqual(["completed", ["pay 70"]]);
  });

  test("is asked about with the edited value when its run is retried", async () => {
    const { invoq, run, approve, log, does } = await parked(KIT, define({}), { pay: fail("down") });
    await approve("dana", { n: 80 });
    await run.result();
    delete does.pay;
    const again = await invoq.runs.retry(run.run_id);
    const [asked] = (await again.settled()).approvals;
    expect(asked).toMatchObject({ status: "pending", inputs: { n: 80 }, edited: { n: 80 } });
    await approve("dana", undefined, asked.approval_id);
    expect([(await again.result()).status, log]).toEqual(["completed", ["pay 80", "undo pay 80", "pay 80"]]);
  });
});

test("an edit that is not listed or does not fit is refused, and is no vote", async () => {
  const { invoq, approve } = await parked(KIT, KINDS["a call in code"]({}));
  const refusals = [
    [{ to: "eve" }, /does not let you edit 'to'; it lets you edit n/],
    [{ n: 80, to: "eve" }, /edit 'to'/],
    [JSON.parse('{"__proto__": 1}'), /edit '__proto__'/],
    [{ n: "80" }, /n must be integer/],
    [{ n: 0 }, /n must be >= 1/],
    [{ n: null }, /n must be integer/],
    [{ n: NaN }, /JSON cannot hold/],
    [{ n: undefined }, /set.n has no value/],
    [[80], /must be an object/],
  ];
  for (const [set, message] of refusals) await expect(approve("dana", set)).rejects.toThrow(message);
  expect(await invoq.approvals.list()).toMatchObject([{ votes: [], inputs: { n: 100 }, edited: null }]);
});

test("a field that the step neither has nor takes cannot be edited", async () => {
  const { approve } = await parked(KIT, [payInCode({ approval: { editable: ["amount"] } }), {}]);
  await expect(approve("dana", { amount: 1 })).rejects.toThrow(/approve it as it is, or reject it/);
});

test("a digest from before an edit does not pass, though the step shows other values", async () => {
  const w = [
    step("look"),
    gated("pay", { ...paying, approver: { min_approvers: 2 }, approval: { shows: ["${look}"] } }),
  ];
  const { invoq, id, approve } = await parked(KIT, [[], { w }]);
  const { digest } = await invoq.approvals.show(id);
  const { approval_id } = await approve("dana", { n: 900 });
  await expect(invoq.approvals.approve(approval_id, { as: "erin", digest })).rejects.toThrow(/other values/);
});

test("an edit keeps the request's expiry", async () => {
  const { invoq, run, approve } = await parked(KIT, [payInCode({ approval: { minApprovers: 2, expires: "1h" } }), {}]);
  await invoq.clock.advance("59m");
  await approve("dana", { n: 80 });
  await invoq.clock.advance("2m");
  expect((await invoq.runs.show(run.run_id)).error.reason).toBe("expired");
});

test("a function hears of an edit, on a replay and in a retry too", async () => {
  const workflow = code("w", async (_, flow) => {
    let n = 100;
    await flow.step("pay", paying.input, { approval: { editable: ["n"] }, onEdit: (edited) => ({ n } = edited) });
    await flow.step("look", { n });
  });
  const { run, approve, retry, does, log } = await parked(KIT, [workflow, {}], { look: fail("down") });
  await approve("dana", { n: 80 });
  await run.result();
  delete does.look;
  expect([(await retry(run)).status, log]).toEqual(["completed", ["pay 80", "look 80", "look 80"]]);
});

test("the fields of a nested run's input, and of an agent's task, can be edited", async () => {
  const gate = { requires_approval: true, "x-editable": ["n"] };
  const inner = { inputs: { n: { type: "integer", maximum: 100 } }, steps: [step("look", { input: { n: "${n}" } })] };
  const w = [invoke("inner", { input: { n: 100 }, ...gate }), delegate("courier", { task: { n: 5 }, ...gate })];
  const { run, approve, log } = await parked(KIT, [[], { w, inner }]);
  await expect(approve("dana", { n: 101 })).rejects.toThrow(/<= 100/);
  await approve("dana", { n: 80 });
  const [, { approval_id: next }] = (await run.settled()).approvals;
  await expect(approve("dana", { n: "4" }, next)).rejects.toThrow(/must be number/);
  await approve("dana", { n: 4 }, next);
  expect([(await run.result()).status, log]).toEqual(["completed", ["look 80", "courier 4"]]);
});

test.each(["step", "invoke"])("an edit of a union has to fit the form that the %s is given", async (kind) => {
  const input = z.discriminatedUnion("by", [
    z.object({ by: z.literal("card"), n: z.int().max(100), memo: z.string().optional() }),
    z.object({ by: z.literal("bank"), n: z.int().max(1000), iban: z.string() }),
  ]);
  const approval = { editable: ["n", "memo", "iban"] };
  const w = code("w", (_, flow) => flow[kind](kind === "step" ? "pay" : "inner", { by: "card", n: 50 }, { approval }));
  const inner = code("inner", (given, flow) => flow.step("pay", given), { input });
  const { invoq, log } = await setUp(KIT, [w, inner], { flags: { pay: { input } } });
  const run = await invoq.invoke("w");
  const [{ approval_id: id, editable }] = (await run.settled()).approvals;
  await expect(invoq.approvals.approve(id, { as: "dana", set: { n: 500 } })).rejects.toThrow(/<= 100/);
  await invoq.approvals.approve(id, { as: "dana", set: { n: 80 } });
  expect([editable, (await run.result()).status, log]).toEqual([["n", "memo"], "completed", ["pay 80"]]);
});

test.each([
  [
    gated("pay", { input: { cents: 1 }, "x-editable": ["cnets"] }),
    /given no "cnets" that could be edited.*Did you mean "cents"/,
  ],
  [step("pay", { input: { cents: 1 }, "x-editable": ["cents"] }), /does not require approval/],
])("the validator refuses an x-editable that would do nothing", async (faulty, message) => {
  await expect((await createWorld({ workflows: { w: [faulty] } })).worker()).rejects.toThrow(message);
});

test("the command line and HTTP edit too, and erasing the run takes both versions from the audit log", async () => {
  const pay = gated("pay", { input: { cents: 100, memo: "secret" }, "x-editable": ["cents", "memo"] });
  const { world, as } = await createServedWorld({ workflows: { w: [pay] } });
  await world.worker();
  const [first, second] = [await world.run("w"), await world.run("w")];
  const [one, two] = [first, second].map(({ approvals }) => approvals[0].approval_id);

  expect((await world.cli("approvals", "show", one)).stdout).toMatch(/Editable +cents, memo/);
  expect(await world.cli("approvals", "approve", one, "--set", "cents=80,00")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("must be number"),
  });
  const { stdout } = await world.cli("approvals", "approve", one, "--set", "cents=80", "--set", "memo=a=b c");
  expect(stdout).toContain('with {"cents":80,"memo":"a=b c"}');
  await world.result(first);

  const dana = await as("dana");
  expect(await dana.post(`/v1/approvals/${two}/approve`, { set: { to: 1 } })).toMatchObject(
    refusal(400, "invalid_input", /edit 'to'/),
  );
  expect((await dana.post(`/v1/approvals/${two}/approve`, { set: { cents: 70 } })).body.status).toBe("approved");
  await world.result(second);
  expect(world.outside.all("pay").map(({ input }) => input)).toEqual([
    { cents: 80, memo: "a=b c" },
    { cents: 70, memo: "secret" },
  ]);

  for (const { run_id } of [first, second]) await world.client.runs.erase(run_id);
  expect((await world.cli("audit", "export")).stdout).toMatch(/^(?![^]*secret)[^]*approval.edited/);
});
