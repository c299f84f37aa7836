// A deploy comes between a run and its retry, and moves a step whose effect stands.
import { expect, test } from "vitest";
import { code, fail, setUp } from "./code/support.js";
import { invoke, step } from "./support/steps.js";

const pay = step("pay", { input: { n: 1 } });
const ship = step("ship");
const paying = (id) => code(id, (_, flow) => flow.step("pay", { n: 1 }));
const payAndShip = code("w", async (_, flow) => [await flow.step("pay", { n: 1 }), await flow.step("ship")]);
const invoking = code("w", async (_, flow) => [await flow.invoke("inner"), await flow.step("ship")]);
const list = (members) => invoke("inner", { "x-for-each": { items: [1], as: "n" }, ...members });
const item = { inputs: ["n"], steps: [pay] };

/** Each version is `{ yaml, functions }`. The first fails at `ship`, and the second gets the retry. */
async function retryAfter(before, after) {
  const does = { ship: fail("Down.") };
  const stage = await setUp("real workers", before.functions ?? [], { does, yaml: before.yaml });
  const { world, invoq, capabilities, log } = stage;
  const first = await stage.result();
  await stage.worker.close();
  world.define({ workflows: after.yaml, handlers: [...capabilities, ...(after.functions ?? [])] });
  await world.worker();
  delete does.ship;
  log.length = 0;
  return { ...stage, second: await (await invoq.runs.retry(first.run_id)).settled() };
}

const plain = { yaml: { w: [pay, ship] } };

test.each([
  ["is renamed", plain, { yaml: { w: [{ ...pay, store_as: "payment" }, ship] } }],
  ["moves into a nested workflow", plain, { yaml: { w: [invoke("inner"), ship], inner: [pay] } }],
  ["moves out of one", { yaml: { w: [invoke("inner"), ship], inner: [pay] } }, plain],
  ["moves into a list", plain, { yaml: { w: [list(), ship], inner: item } }],
  ["moves from YAML into a function", plain, { functions: [payAndShip] }],
  ["moves from a function into YAML", { functions: [payAndShip] }, plain],
  ["moves into a nested function", { functions: [payAndShip] }, { functions: [invoking, paying("inner")] }],
  [
    "is a list that is renamed",
    { yaml: { w: [list(), ship], inner: item } },
    { yaml: { w: [list({ store_as: "payments" }), ship], inner: item } },
  ],
])("a step that %s waits for a person, who can give its output", async (_, before, after) => {
  const { second, invoq, world, log, alerts } = await retryAfter(before, after);
  expect([second.status, second.waiting_for, log]).toMatchObject([
    "suspended",
    [{ reason: "might_act_twice", takes: ["output"] }],
    [],
  ]);
  await invoq.runs.resume(second.run_id, { output: { result: {}, steps_executed: [] } });
  const { status, effects } = await world.result(second);
  expect([status, effects.length, log, await alerts()]).toEqual(["completed", 2, ["ship"], []]);
});

test("its effect then goes by the new name, through a further retry", async () => {
  const renamed = { yaml: { w: [{ ...pay, store_as: "payment" }, ship] } };
  const { second, invoq, world, log, does, retry } = await retryAfter(plain, renamed);
  does.ship = fail("Still down.");
  await invoq.runs.resume(second.run_id, { output: {} });
  await world.result(second);
  delete does.ship;
  const { status, effects } = await retry(second);
  expect([status, effects[0].step, log]).toEqual(["completed", "payment", ["ship", "undo ship", "ship"]]);
});

test("a person can also have it run all the same", async () => {
  const { second, invoq, world, log } = await retryAfter(plain, { yaml: { w: [{ ...pay, store_as: "tip" }, ship] } });
  await invoq.runs.resume(second.run_id);
  expect([(await world.result(second)).status, log]).toEqual(["completed", ["pay 1", "ship"]]);
});

test("a step that keeps its name and gets another capability runs, and people hear of the effect that is left", async () => {
  const { second, log, alerts } = await retryAfter({ yaml: { w: [step("mail", { store_as: "pay" }), ship] } }, plain);
  expect([second.status, log, await alerts()]).toEqual([
    "completed",
    ["pay 1", "ship"],
    [expect.stringContaining("w > pay")],
  ]);
});

test("a step that is added needs nobody", async () => {
  const tip = step("pay", { store_as: "tip", input: { n: 2 } });
  const { second, log } = await retryAfter(plain, { yaml: { w: [tip, pay, ship] } });
  expect([second.status, log]).toEqual(["completed", ["pay 2", "ship"]]);
});
