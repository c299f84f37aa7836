// What `runs steps` and `runs show` say that a run did.
import { expect, test } from "vitest";
import { kitOf } from "./support/kit.js";
import { gated, invoke, onError, step, UNDOABLE } from "./support/steps.js";
import { createWorld } from "./support/world.js";

test("a payment on a loop's first pass is shown, though the second skipped it", async () => {
  const pay = step("pay", { input: { cents: 5 }, condition: "${_recovery.paid} == null", skip_if_false: true });
  const check = step(
    "check",
    onError("request_more_context", { goto_step: "pay", max_loops: 1, inject_context: { paid: true } }),
  );
  const world = await createWorld({
    workflows: { w: { inputs: ["order"], steps: [pay, check] } },
    capabilities: { pay: UNDOABLE },
  });
  world.outside.on("pay", { receipt: "R-1" });
  world.outside.on("check", () => (world.outside.all("check").length > 1 ? {} : Promise.reject(new Error("Not yet."))));
  await world.worker();
  const { run_id } = await world.run("w", { order: "A-1" });

  expect((await world.cli("runs", "steps", run_id, "--json")).json).toMatchObject([
    {
      step: "pay",
      pass: 1,
      status: "completed",
      input: { cents: 5 },
      output: { receipt: "R-1" },
      effects: [{ status: "stands" }],
    },
    { step: "check", pass: 1, status: "failed", output: null, error: { message: "Not yet.", reason: "handler_error" } },
    { step: "pay", pass: 2, status: "skipped", input: null, output: null, effects: [] },
    { step: "check", pass: 2, status: "completed", error: null },
  ]);
  const { stdout } = await world.cli("runs", "show", run_id);
  expect(stdout).toMatch(/Input +{"order":"A-1"}[^]*2 passes: 1 completed, 1 skipped[^]*stands +w > pay/);
});

test("a step's own error is shown beside that of its undo", async () => {
  const world = await createWorld({ workflows: { w: [step("pay")] }, capabilities: { pay: UNDOABLE } });
  world.outside.fail("pay", "The card was declined.");
  world.outside.fail("undo pay", "The bank is closed.");
  await world.worker();
  const { run_id } = await world.run("w");

  for (const command of ["show", "steps"]) {
    const { stdout } = await world.cli("runs", command, run_id);
    expect(stdout).toMatch(/The card was declined[^]*The bank is closed/);
  }
});

test("each attempt, in nested runs too, has its values and its own time", async () => {
  const pay = {
    id: "pay",
    mutation: true,
    compensate() {},
    async run({ cents }, { attempt }) {
      await kit.clock.sleep("2s");
      if (attempt === 1) throw new Error("Busy.");
      return { cents };
    },
  };
  const { kit } = await kitOf({
    workflows: {
      w: [invoke("inner", { input: { cents: 5 } }), invoke("failing")],
      inner: { inputs: ["cents"], steps: [gated("pay", { input: { cents: "${cents}" }, retry: { max: 1 } })] },
      failing: [step("look"), step("check")],
    },
    handlers: [
      pay,
      { id: "look", run: () => ({ seen: 1 }) },
      { id: "check", run: () => Promise.reject(new Error("No.")) },
    ],
  });
  const run = await kit.invoke("w");
  const { approvals } = await run.settled();
  await kit.clock.advance("1m");
  await kit.approvals.approve(approvals[0].approval_id);
  await run.result();

  const paying = { path: ["w", "inner"], step: "pay", input: { cents: 5 }, own_ms: 2000 };
  expect(await kit.runs.steps(run.run_id)).toMatchObject([
    { path: ["w"], step: "inner", status: "completed", own_ms: 4000, waited_ms: 60_000 },
    {
      ...paying,
      attempt: 1,
      status: "failed",
      error: { message: "Busy." },
      waited_ms: 60_000,
      effects: [{ status: "undone" }],
    },
    { ...paying, attempt: 2, status: "completed", output: { cents: 5 }, waited_ms: 0, effects: [{ status: "stands" }] },
    { step: "failing", status: "failed" },
    { path: ["w", "failing"], step: "look", output: { seen: 1 } },
    { step: "check", error: { message: "No." } },
  ]);
});
