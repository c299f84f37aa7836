// An undo takes the slots again that its effect had, so it never runs beside another run of the same key.
import { expect, test } from "vitest";
import { kitOf } from "./support/kit.js";
import { ledgerOf } from "./support/ledger.js";
import { gated, invoke, step, UNDOABLE } from "./support/steps.js";

const N = { input: { n: "${n}" } };
const ONE_EACH = { inputs: ["n"], "x-concurrency": [{ limit: 1, key: "${n}" }] };
const keyed = { ...ONE_EACH, steps: [step("pay", N), gated("note", N)] };

async function start(workflows) {
  const { handlers, log, down } = ledgerOf({ pay: UNDOABLE, ship: UNDOABLE, note: {}, check: {} });
  const { kit } = await kitOf({ workflows: { keyed, ...workflows }, handlers });
  const begin = async (workflow, n = 1) => (await kit.invoke(workflow, { n })).settled();
  async function decide({ run_id }, verb = "approve") {
    const { approval_id } = (await kit.approvals.list()).find((approval) => !run_id || approval.run_id === run_id);
    await kit.approvals[verb](approval_id, { as: "dana" });
    await kit.clock.advance("5s");
  }
  const rollBack = async ({ run_id }) => (await kit.runs.rollback(run_id, { wait: false }), kit.clock.advance("5s"));
  return { kit, log, down, begin, decide, rollBack, show: ({ run_id }) => kit.runs.show(run_id) };
}

test.each([
  ["the run's own", "keyed"],
  ["a nested run's", "outer"],
  ["an item's", "list"],
])("a rollback of a finished run waits for %s key", async (_, workflow) => {
  const { kit, log, begin, decide, rollBack, show } = await start({
    outer: { inputs: ["n"], steps: [invoke("keyed", N)] },
    list: { inputs: ["n"], steps: [invoke("keyed", { "x-for-each": { items: ["${n}"], as: "n" } })] },
  });
  const first = await begin(workflow);
  await decide({});
  const second = await begin("keyed");
  await rollBack(first);
  const third = await kit.invoke("keyed", { n: 1 });
  await kit.clock.advance("1m");
  expect([log, (await show(first)).rollback_status]).toEqual([["pay 1", "note 1", "pay 1"], "pending"]);

  await decide(second);
  await third.settled();
  expect(log.slice(3)).toEqual(["note 1", "undo pay 1", "pay 1"]);
  await kit.clock.advance("1m");
  expect((await show(first)).rollback_status).toBe("completed");
});

test("it says what it waits for, and waits for no other key", async () => {
  const { log, begin, decide, rollBack, show } = await start();
  const runs = [await begin("keyed", 1), await begin("keyed", 2)];
  for (const run of runs) await decide(run);
  await begin("keyed", 1);
  for (const run of runs) await rollBack(run);
  expect(log.filter((entry) => entry.startsWith("undo"))).toEqual(["undo pay 2"]);
  expect((await show(runs[0])).waiting_for).toEqual([{ kind: "place", step: "pay", limit: 1, key: 1 }]);
});

test("a caller that fails after its nested run has completed waits for that run's key", async () => {
  const outer = { inputs: ["n"], "x-on-fail": "rollback", steps: [invoke("keyed", N), gated("check")] };
  const { log, begin, decide, show } = await start({ outer });
  const first = await begin("outer");
  await decide(first);
  const second = await begin("keyed");
  await decide(first, "reject");
  expect([(await show(first)).status, log.at(-1)]).toEqual(["compensating", "pay 1"]);
  await decide(second);
  expect([(await show(first)).status, log.at(-1)]).toEqual(["failed", "undo pay 1"]);
});

test("a rollback gives up the slot that the holder of its key is waiting for", async () => {
  const { kit, log, begin, decide, show } = await start({
    inner: { ...ONE_EACH, steps: [step("ship", N), gated("check")] },
    middle: {
      ...ONE_EACH,
      inputs: ["n", "deep"],
      steps: [step("pay", N), invoke("inner", { ...N, condition: "${deep} == true", skip_if_false: true })],
    },
    first: { inputs: ["n"], "x-on-fail": "rollback", steps: [invoke("middle", N), invoke("inner", N)] },
    second: { inputs: ["n"], steps: [invoke("middle", { input: { n: "${n}", deep: true } })] },
  });
  const first = await begin("first");
  const second = await kit.invoke("second", { n: 1 });
  await kit.clock.advance("5s");
  await decide(first, "reject");
  await decide(second);
  expect([(await show(first)).status, (await show(second)).status]).toEqual(["failed", "completed"]);
  expect(log).toEqual(["pay 1", "ship 1", "pay 1", "undo ship 1", "ship 1", "check", "undo pay 1"]);
});

test("a retry's rollback takes the key for what it has taken over", async () => {
  const outer = { inputs: ["n"], steps: [invoke("keyed", N), step("check")] };
  const { kit, log, down, begin, decide, rollBack } = await start({ outer });
  down.add("check");
  const first = await begin("outer");
  await decide(first);
  const retry = await (await kit.runs.retry(first.run_id)).settled();
  const holder = await begin("keyed");
  await rollBack(retry);
  expect(log).not.toContain("undo pay 1");
  await decide(holder);
  expect(log.at(-1)).toBe("undo pay 1");
});
