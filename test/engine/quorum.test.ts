import { expect, test } from "vitest";
import { step } from "../support/steps.js";
import { inGroup, start } from "./harness.js";

const AGENTS = ["ada", "bo", "cy"];
const PASS = { value: "pass" };

/** Three agents review commit `abc`, and two passes are needed. Each verdict may also say what was `effective`. */
function review(verdicts, rules = {}) {
  const reviewer = (agent) => step("delegate", { store_as: agent, input: { agent, task: {}, fresh_context: true } });
  const count = step("constrain", {
    input: { target: "${commit}", constraints: [], action_on_violation: "block" },
    quorum: {
      reviewers: AGENTS,
      verdicts: AGENTS.map((agent) => `\${${agent}.result}`),
      vocabulary: ["pass", "block", "abstain"],
      pass_values: ["pass"],
      blocking_values: ["block"],
      min_pass: 2,
      pinned_to: "${commit}",
      require_fresh_context: true,
      ...rules,
    },
  });
  const main = { inputs: ["commit"], steps: [...inGroup(...AGENTS.map(reviewer)), count] };
  const run = start({ main }, { inputs: { commit: "abc" } });
  for (const [index, agent] of AGENTS.entries()) {
    const { effective, ...verdict } = verdicts[index] ?? { value: "abstain" };
    const result = { reviewer_id: agent, pinned: "abc", ...verdict };
    run.finish(agent, { accepted: true, effective: { fresh_context: true, ...effective }, result });
  }
  return run.end;
}

test("enough passes meet the quorum, and the host is not asked", () => {
  expect(review([PASS, PASS]).outputs.constrain).toMatchObject({
    compliant: true,
    violations: [],
    tally: { passes: 2, blocks: 0, abstains: 1, full_passes: 0, voters: AGENTS },
  });
});

test("one block outweighs them", () => {
  expect(review([PASS, PASS, { value: "block" }]).code).toBe("F504");
});

test.each([
  ["is pinned to another commit", { pinned: "old" }],
  ["is outside the vocabulary", { value: "PASS" }],
  ["speaks for another reviewer", { reviewer_id: "cy" }],
  ["comes from a reviewer that had no fresh context", { effective: { fresh_context: false } }],
])("a verdict that %s is ignored, and listed", (_, flaw) => {
  expect(review([PASS, { ...PASS, ...flaw }]).code).toBe("F504");
  expect(review([PASS, { ...PASS, ...flaw }, PASS]).outputs.constrain).toMatchObject({
    violations: [{ ignored: expect.any(String) }],
    tally: { voters: ["ada", "cy"] },
  });
});

test("a reviewer counts once, however often its verdict is read", () => {
  expect(review([PASS], { verdicts: ["${ada.result}", "${ada.result}"] }).code).toBe("F504");
});

test("only scope: full makes a full pass", () => {
  expect(review([PASS, { ...PASS, scope: "full" }], { min_full: 1 }).outcome).toBe("completed");
  expect(review([PASS, { ...PASS, scope: "whole" }], { min_full: 1 }).code).toBe("F504");
});

test("a model family is covered by what the host reports, not by what a verdict claims", () => {
  const rules = { require_model_families: ["gpt"] };
  expect(review([PASS, { ...PASS, effective: { model_family: "gpt" } }], rules).outcome).toBe("completed");
  expect(review([PASS, { ...PASS, model_family: "gpt" }], rules).code).toBe("F504");
});
