// `x-result` and `x-on-error`.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { z } from "zod";
import { fail, setUp } from "./code/support.js";
import { gated, invoke, step } from "./support/steps.js";

const GO_ON = { "x-on-error": "continue" };
const run = (yaml, options = {}) => setUp("the test kit", [], { yaml, ...options });

test("x-result is what a caller, an invoke and a list get, in place of the stores", async () => {
  const inner = { inputs: ["n"], "x-result": { answer: "${look.n}" }, steps: [step("look", { input: { n: "${n}" } })] };
  const each = invoke("inner", { store_as: "each", "x-for-each": { items: [2], as: "n" } });
  const w = {
    "x-result": { one: "${inner.result}", all: "${each.result.items}" },
    steps: [invoke("inner", { input: { n: 1 } }), each],
  };
  const { invoq, result } = await run({ w, inner });
  const { result: given, run_id } = await result();
  expect(given).toEqual({ one: { answer: 1 }, all: [{ status: "completed", result: { answer: 2 }, error: null }] });
  expect((await invoq.runs.steps(run_id))[1]).toMatchObject({ step: "look", output: { n: 1 } });
});

test("a run that fails has no declared result, and its retry reuses the steps behind one", async () => {
  const inner = {
    "x-result": { look: "other" },
    steps: [step("look", { input: { n: 1 } }), step("pay", { input: { n: "${look.n}" } })],
  };
  const w = { "x-result": { n: "${inner.result.look}" }, steps: [invoke("inner"), step("ship")] };
  const { result, retry, does, log } = await run({ w, inner }, { does: { ship: fail("No.") } });
  const first = await result();
  delete does.ship;
  expect([first.result, (await retry(first)).result, log.slice(4)]).toEqual([{}, { n: "other" }, ["ship"]]);
});

test.each([
  ["fails", step("pay", GO_ON), "handler_error", ["pay", "undo pay"]],
  ["is rejected", gated("pay", GO_ON), "rejected", []],
  ["invokes what fails", invoke("inner", { store_as: "pay", ...GO_ON }), "handler_error", ["pay", "undo pay"]],
])("after a step that %s, x-on-error goes on, with its reason", async (_, first, reason, before) => {
  const w = [first, step("look", { input: { n: "${pay.error.reason}" } })];
  const { invoq, log } = await run({ w, inner: [step("pay")] }, { does: { pay: fail("No.") } });
  const handle = await invoq.invoke("w");
  for (const { approval_id } of (await handle.settled()).approvals)
    await invoq.approvals.reject(approval_id, { as: "dana" });
  expect([(await handle.result()).status, log]).toEqual(["completed", [...before, `look ${reason}`]]);
});

test.each([
  ["an undo that has failed", step("pay", GO_ON), "rollback_failed"],
  ["one in a nested run", invoke("inner", GO_ON), "rollback_failed"],
  ["a gate that says to stop", step("look", { ...GO_ON, gates: [{ when: "1 == 1", action: "stop" }] }), "gate"],
])("it does not go on past %s", async (_, first, reason) => {
  const does = { pay: fail("No."), "undo pay": fail("Nor this.") };
  const { result, log } = await run({ w: [first, step("mail")], inner: [step("pay")] }, { does });
  expect([(await result()).error.reason, log.includes("mail")]).toEqual([reason, false]);
});

const priced = { flags: { look: { output: z.object({ cents: z.int() }) } } };

test.each([
  [{ "x-result": { a: "${lok.cents}" }, steps: [step("look")] }, 'Did you mean "look"'],
  [{ "x-result": { a: "${look.euros}" }, steps: [step("look")] }, 'no field "euros"'],
  [[step("look"), step("pay", { input: { n: "${look.error.reason}" } })], 'no field "error"'],
  [[step("look", { "x-on-eror": "continue" })], 'Did you mean "x-on-error"'],
])("a slip is refused: %#", async (w, message) => {
  await expect(run({ w }, priced)).rejects.toThrow(message);
});

test("types follow both", async () => {
  const w = {
    inputs: { n: { type: "string", required: true } },
    "x-result": { n: "${n}", why: "${look.error.reason}", text: "a ${n}" },
    steps: [step("look", GO_ON)],
  };
  const { world } = await run({ w });
  world.define({ workflows: { w } });
  await world.cli("types");
  expect(readFileSync(`${world.dir}/workflows.d.ts`, "utf8").replaceAll(/\s+/g, " ")).toMatch(
    /result: { n: string; text: string; why: string \| null; }/,
  );
});
