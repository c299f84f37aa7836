import fc from "fast-check";
import { expect, test } from "vitest";
import { checkCatalog } from "../../src/language/catalog.js";
import { formatDiagnostic } from "../../src/language/diagnostic.js";
import { parseDuration } from "../../src/util/duration.js";
import { evaluate } from "../../src/language/evaluate.js";
import { parseType } from "../../src/language/syntax/annotation.js";
import { parseCron } from "../../src/language/syntax/cron.js";
import { parseExpression } from "../../src/language/syntax/expression.js";
import { parseReference } from "../../src/language/syntax/reference.js";
import { parseYaml } from "../../src/language/yaml.js";
import { prepared, step, workflow } from "./support.js";

const holds = (property) => fc.assert(property, { seed: 7, numRuns: 400 });

const FRAGMENTS = [
  ..."[]{}()<>,:.!\"'\\#*&-|? \n\t",
  "${",
  "${a}",
  "a",
  "1",
  "e9",
  "==",
  "&&",
  " in ",
  "null",
  "array<",
  ": ",
  "<<: ",
  "&a ",
  "*a",
  "---",
  "\ud800",
];
const text = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.string({ unit: fc.constantFrom(...FRAGMENTS), maxLength: 20, size: "medium" }),
);

test("the parsers never throw", () => {
  holds(
    fc.property(text, fc.jsonValue(), (written, value) => {
      parseType(written);
      parseDuration(written);
      parseCron(written);
      parseReference(`\${${written}}`);
      parseYaml(written, "a.yaml").diagnostics.forEach(formatDiagnostic);
      const { expression } = parseExpression(written);
      if (expression) evaluate(expression, () => value);
    }),
  );
});

const recovery = {
  goto_step: "delegate",
  inject_context: { a: "${id}" },
  max_loops: 2,
  on_exhausted: { goto_step: "invoke" },
};
const VALID = {
  child: workflow([], { inputs: { id: { type: "string", required: true } } }),
  main: workflow(
    [
      step("delegate", {
        timeout: "1h",
        wait: { event_type: "e", correlate: { id: "${id}" }, liveness: { mode: "push", interval: "1m" } },
      }),
      step("constrain", {
        store_as: "votes",
        bind: { action_on_violation: "block" },
        quorum: {
          verdicts: "${delegate.result}",
          reviewers: ["delegate"],
          vocabulary: [1, 2],
          pass_values: [1],
          min_pass: 1,
          pinned_to: "${id}",
          forbidden_inputs: ["id"],
        },
      }),
      ...prepared,
      step("mutate", {
        condition: "${votes.compliant}",
        retry: { max: 1, backoff: "linear" },
        gates: [{ when: "!${mutate.success}", phase: "after", action: "rollback" }],
        approval: {
          approver: { kind: "human" },
          shows: ["${id}"],
          recheck: { source: "${constrain}" },
          when_unattended: "skip",
        },
        failure_modes: [{ condition: "c", on_error: ["R402"], action: "stop", recovery }],
      }),
      step("invoke", { handler: true, workflow_id: "child", bind: { input: { id: "${id}" }, options: { retry: 1 } } }),
    ],
    {
      inputs: { id: { type: "string" } },
      success: ["${mutate.success}"],
      triggers: [{ kind: "schedule", schedule: { every: "1h" } }],
    },
  ),
};

function expectSoundResult(catalog) {
  const { workflows, diagnostics } = checkCatalog(catalog, { header: "1.1", host: { declarations: [] } });
  for (const diagnostic of diagnostics) expect(formatDiagnostic(diagnostic)).toMatch(/fix: \S/);
  if (diagnostics.some(({ severity }) => severity === "error")) return;
  // What stands in for a faulty member must never reach the engine.
  expect(JSON.stringify(workflows)).not.toMatch(/"(?:root|storeAs|capability|purpose|interval)":""/);
}

test("the validator never throws on arbitrary JSON", () => {
  holds(
    fc.property(fc.jsonValue(), (value) => {
      [value, { main: value }, { main: workflow([value]) }].forEach(expectSoundResult);
    }),
  );
});

function pathsIn(value, path = []) {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, child]) => [[...path, key], ...pathsIn(child, [...path, key])]);
}
const at = (value, path) => path.reduce((parent, key) => parent?.[key], value);

test("the validator never throws on a damaged catalog", () => {
  expect(checkCatalog(VALID, { header: "1.1" }).diagnostics).toEqual([]);
  const path = fc.constantFrom(...pathsIn(VALID));
  const replacement = fc.oneof(
    fc.constant(undefined),
    text,
    fc.jsonValue({ maxDepth: 2 }),
    path.map((other) => at(VALID, other)),
  );
  holds(
    fc.property(fc.array(fc.tuple(path, replacement), { minLength: 1, maxLength: 3 }), (changes) => {
      const catalog = structuredClone(VALID);
      for (const [target, value] of changes) {
        const parent = at(catalog, target.slice(0, -1));
        if (typeof parent === "object" && parent !== null) parent[target.at(-1)] = structuredClone(value);
      }
      expectSoundResult(JSON.parse(JSON.stringify(catalog)));
    }),
  );
});
