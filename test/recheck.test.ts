// After a recheck has found a change, the step asks about the new value, and acts on it.
import { describe, expect, test } from "vitest";
import { kitOf } from "./support/kit.js";
import { ledgerOf } from "./support/ledger.js";
import { deferred, gated, invoke, step, UNDOABLE } from "./support/steps.js";

const N = { n: "${price.n}" };
const approval = { recheck: { source: "${price.n}" } };

/** The run, approved at 11,032 though the price has become `n`. */
async function approvedAfterChange(steps, n, members = {}) {
  const { handlers, log, down } = ledgerOf({ pay: UNDOABLE, hold: UNDOABLE, book: {}, ask: {} });
  let price = 11_032;
  handlers.push({ id: "price", run: () => ({ n: price }) }, { id: "tax", run: ({ n }) => ({ n: n * 2 }) });
  const workflows = { w: [invoke("inner")], inner: { ...members, steps: [step("price"), ...steps] } };
  const { kit } = await kitOf({ workflows, handlers });
  const run = await kit.invoke("w");
  async function approve() {
    await run.settled();
    const [asked] = await kit.approvals.list();
    await kit.approvals.approve(asked.approval_id, { as: "dana" });
    await run.settled();
    return asked;
  }
  await run.settled();
  price = n;
  await approve();
  return { kit, run, log, down, approve };
}

describe.each([
  ["waits in place", gated],
  ["is deferred", deferred],
])("a step that %s", (_, gate) => {
  const pay = (input = N, members = {}) => gate("pay", { input, approval, ...members });

  test("asks about, pays and books the new price", async () => {
    const { run, log, approve } = await approvedAfterChange(
      [pay(), step("book", { input: { ...N, of: "${pay}" } })],
      5000,
    );
    expect(log).toEqual([]);
    expect(await approve()).toMatchObject({
      inputs: { n: 5000 },
      shown: [{ n: 5000 }, { recheck: { previous: 11_032, current: 5000 } }],
    });
    expect([(await run.result()).status, log]).toEqual(["completed", ["pay 5000", "book 5000"]]);
  });

  test("has what was worked out from the price worked out again", async () => {
    const { log, approve } = await approvedAfterChange([step("tax", { input: N }), pay({ n: "${tax.n}" })], 5000);
    expect([(await approve()).inputs, log]).toEqual([{ n: 10_000 }, ["pay 10000"]]);
  });

  test("asks though the new price would be waived", async () => {
    const { log, approve } = await approvedAfterChange([pay(N, { "x-approve-unless": "${price.n} <= 5000" })], 5000);
    expect([[...log], (await approve()).inputs]).toEqual([[], { n: 5000 }]);
  });

  test("is stopped by a gate that the new price does not pass", async () => {
    const gates = [{ when: "${price.n} > 20000", action: "stop" }];
    const { run, log } = await approvedAfterChange([pay(N, { gates })], 50_000);
    expect([(await run.result()).error.reason, log]).toEqual(["gate", []]);
  });

  test("waits for an approval that only the new price needs", async () => {
    const lead = gated("ask", { input: N, condition: "${price.n} > 20000", skip_if_false: true });
    const { log, approve } = await approvedAfterChange([lead, pay()], 50_000);
    expect([(await approve()).step, (await approve()).step, log]).toEqual(["ask", "pay", ["ask 50000", "pay 50000"]]);
  });

  test("fails rather than act on what an effect has made of the old price", async () => {
    const { run, log } = await approvedAfterChange([step("hold", { input: N }), pay({ n: "${hold.n}" })], 5000);
    const { error } = await run.result();
    expect([error.reason, log]).toEqual(["source_changed", ["hold 11032"]]);
    expect(error.message).toContain("step 'hold' has used the old value");
  });

  test.each([
    ["a later step would book that", {}, [step("book", { input: { n: "${hold.n}", of: "${pay}" } })]],
    ["its gate would stop the new price", { gates: [{ when: "${price.n} > 20000", action: "stop" }] }, []],
  ])("fails after an effect on the old price if %s", async (_, members, later) => {
    const { run, log } = await approvedAfterChange([step("hold", { input: N, ...members }), pay(), ...later], 50_000);
    expect([(await run.result()).error.reason, log]).toEqual(["source_changed", ["hold 11032"]]);
  });

  test("has a sibling that has finished work on the new price", async () => {
    const group = { parallel_group: "g" };
    const book = step("book", { input: { n: "${tax.n}", of: "${pay}" } });
    const { log, approve } = await approvedAfterChange(
      [pay(N, group), step("tax", { input: N, ...group }), book],
      5000,
    );
    await approve();
    expect(log).toEqual(["pay 5000", "book 10000"]);
  });

  test("is not paid again by a retry", async () => {
    const steps = [step("tax", { input: N }), pay(), step("book", { input: { ...N, of: "${pay}" } })];
    const { kit, run, log, down, approve } = await approvedAfterChange(steps, 5000);
    down.add("book");
    await approve();
    down.clear();
    expect([(await (await kit.runs.retry(run.run_id)).result()).status, log]).toEqual([
      "completed",
      ["pay 5000", "book 5000"],
    ]);
  });
});
