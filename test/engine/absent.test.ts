// A reference that reads null must not become the word "null" in what acts.
import { expect, test } from "vitest";
import { delegate, gated, invoke, step } from "../support/steps.js";
import { effect, loopTo, start } from "./harness.js";

const PATH = "exports/${folder}/all";
const REFUSED = { code: "R402", reason: "missing_value", message: expect.stringContaining("${folder}") };
const taking = (...steps) => ({ inputs: ["path"], steps });
const others = {
  wipe: taking(effect("remove", { input: { path: "${path}" } })),
  relay: taking(invoke("wipe", { input: { path: "${path}" } })),
  ask: taking(gated("look", { input: { path: "${path}" } })),
  read: taking(step("look", { input: { path: "${path}" } })),
};
const run = (steps, inputs = {}) => start({ main: { inputs: ["folder"], steps }, ...others }, { inputs });
const failureOf = (run) => run.machine().state.ending?.failure;

test.each([
  ["an effect", effect("remove", { input: { path: PATH }, retry: { max: 2 } })],
  ["a list in a mapping", effect("remove", { input: { what: { paths: ["a", PATH] } } })],
  ["a delegate", delegate("courier", { task: { description: PATH } })],
  ["persist", step("persist", { input: { key: PATH, data: 1 } })],
  ["checkpoint", step("checkpoint", { input: { scope: PATH } })],
  ["a step that is shown to an approver", gated("look", { input: { path: PATH } })],
  ["an invoke that leads to an effect", invoke("relay", { input: { path: PATH } })],
  ["an invoke that leads to an approval", invoke("ask", { input: { path: PATH } })],
  ["an invoke of a computed workflow", step("invoke", { input: { workflow: "wipe${folder}" } })],
  ["the items of a list", invoke("wipe", { "x-for-each": { items: [PATH], as: "path" } })],
])("text with an absent value fails %s before anything is asked", (_, acting) => {
  expect(failureOf(run([acting]))).toMatchObject(REFUSED);
});

test("an explicit null is absent too, and 0, false and empty text are not", () => {
  const steps = [effect("remove", { input: { path: PATH } })];
  expect(failureOf(run(steps, { folder: null }))).toMatchObject(REFUSED);
  for (const folder of [0, false, ""])
    expect(run(steps, { folder }).action("remove").inputs).toEqual({ path: `exports/${folder}/all` });
});

test("a lone reference still gives an effect null, and what only reads keeps the standard's rule", () => {
  expect(run([effect("remove", { input: { path: "${folder}" } })]).action("remove").inputs).toEqual({ path: null });
  expect(run([invoke("read", { input: { path: PATH } })]).action("look").inputs).toEqual({ path: "exports/null/all" });
});

test("inject_context passes no such text to an effect", () => {
  const looping = (inject_context) =>
    run([
      effect("remove", { input: { path: "${_recovery.path}" } }),
      step("look", loopTo("remove", { inject_context })),
    ])
      .finish("remove")
      .fail("look");
  expect(failureOf(looping({ path: PATH }))).toMatchObject(REFUSED);
  expect(looping({ path: "exports", advice: PATH }).action("remove").inputs).toEqual({ path: "exports" });
});
