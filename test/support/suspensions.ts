// A project whose runs are suspended, each for another cause.
import { defineWorkflow } from "invoq";
import { z } from "zod";
import { update } from "../../src/operations/runs/update.js";
import { invoke, step } from "./steps.js";
import { until } from "./until.js";

/** `bill` has a bug after its payment until `state.isMended`. `label` gives a wrong output. `wire` never learns what became of it. */
export function suspending() {
  const state = { isMended: false, isBankDown: true, log: [] };
  const effect = (id, run, members = {}) => ({
    id,
    mutation: true,
    run: (_, { idempotencyKey }) => (state.log.push(id), (state.key = idempotencyKey), run()),
    compensate: () => void state.log.push(`undo ${id}`),
    ...members,
  });
  const pay = effect("pay", () => "Sent.");
  const label = effect("label", () => ({ code: 7 }), { output: z.object({ code: z.string() }) });
  const handlers = [
    pay,
    label,
    effect("wire", () => (state.isBankDown ? Promise.reject(new Error("The bank answers 500.")) : { id: "W-2" }), {
      reconcile: () => ({ outcome: "unknown" }),
    }),
    defineWorkflow({ id: "labels", run: (_, flow) => Promise.all([1, 2].map((n) => flow.step(label, { n }))) }),
    defineWorkflow({
      id: "bill",
      input: z.object({ n: z.number().optional() }),
      async run(_, flow) {
        await flow.step(pay, {});
        if (!state.isMended) throw new TypeError("total is not a function");
        return 0;
      },
    }),
  ];
  const workflows = {
    ship: [step("pay"), step("label")],
    transfer: [step("pay"), step("wire")],
    nightly: [invoke("bill", { "x-for-each": { items: [1, 2], as: "n", concurrency: 2 } })],
  };
  return { state, project: { workflows, handlers } };
}

/** Spares a test the 15 s for which invoq asks about an outcome before it suspends the run. */
export async function askForTheLastTime(world, run) {
  await until(
    () =>
      update(world.client.store, run.run_id, ({ run, now }) => {
        const task = run.tasks.find(({ kind, dueAt }) => kind === "blocked" && dueAt !== null);
        return task && Object.assign(task, { tries: 5, dueAt: now });
      }),
    "an outcome to be asked about",
  );
  return world.settled(run);
}
