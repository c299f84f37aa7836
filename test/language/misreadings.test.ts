// What a catalog's author meant is either what runs, or is reported.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { resolveTemplate } from "../../src/language/resolve.js";
import { readProject } from "../../src/project/project.js";
import { check, folder, step } from "./support.js";

const handlers = [
  { id: "pay", mutation: true, run: () => ({}) },
  { id: "price", input: z.object({ amount: z.number() }), run: () => ({}) },
];

async function problemsOf({ inputs = "{}", members = "", top = "", capability = "pay", files = {} }) {
  const root = folder({
    "catalog/w.yaml": `w:
  goal: Pay.
  risk: low
  spec_version: "1.1"
  inputs: ${inputs}
  ${top}
  steps:
    - capability: ${capability}
      purpose: Pay.
      store_as: paid
      ${members}
`,
    ...files,
  });
  const { diagnostics } = await readProject({ catalog: join(root, "catalog"), handlers });
  return diagnostics.map(({ severity, code, message, suggestion }) => `${severity} ${code} ${message} ${suggestion}`);
}

const only = (pattern) => [expect.stringMatching(pattern)];
const agentWith = (schema) => ({
  "catalog/registry.yaml": `agents:
  - {id: a, status: available, protocol: cli, entry_point: [node], output_schema: ${schema}}`,
});

describe("unquoted values", () => {
  const bound = (value) => problemsOf({ members: `input_bindings:\n        to: ${value}` });

  test.each(["01067", "+4930123456", "-007", "01.5", "{0644: a}", "{cents: 1,50}"])("%s is an error", async (value) => {
    expect(await bound(value)).toEqual(only(/^error INVOQ_INVALID_YAML YAML reads .*quotes/));
  });

  test.each(["3.10", "1.0", "0x1F", "1234e5", "0.12345678901234567890", "#ops", "Order #12", "{note: Hello, world}"])(
    "%s gets a warning",
    async (value) => expect(await bound(value)).toEqual(only(/^warning INVOQ_UNQUOTED_VALUE .*quotes/)),
  );

  test.each([
    "0",
    "-3",
    "0.5",
    "0.0000001",
    '"01067"',
    "!!str 3.10",
    "no",
    "a # note",
    "a#b",
    "\n#note",
    "a\n#note",
    '"a" #note',
  ])("%s gets nothing", async (value) => expect(await bound(value)).toEqual([]));

  test("a number may be spelt freely where only a number will do", async () => {
    const inputs = "{rate: {type: number, default: 0.50, enum: [0.50, 1.0], maximum: 1e3}}";
    expect(await problemsOf({ inputs, capability: "price", members: "input_bindings: {amount: 19.90}" })).toEqual([]);
  });

  test.each([
    [{ files: { "catalog/approvers.yaml": "approvers: [{name: 007}]" } }, /^error .*007.*quotes/],
    [{ files: { "catalog/approvers.yaml": "approvers:\n  - name: Dana #2" } }, /^warning .*quotes/],
    [{ files: agentWith("{enum: [3.10]}") }, /^warning .*3\.10.*quotes/],
    [{ inputs: "{v: {ref: 'schemas/s.yaml#/v'}}", files: { "catalog/schemas/s.yaml": "v: {enum: [3.10]}" } }, /quotes/],
    [{ inputs: "{v: {ref: 'schemas/s.yaml#/v'}}", files: { "catalog/schemas/s.yaml": "v: {enum: [010]}" } }, /quotes/],
  ])("every other file is read alike: %#", async (project, pattern) => {
    expect(await problemsOf(project)).toEqual(only(pattern));
  });
});

describe("the schemas of inputs and replies", () => {
  test.each([
    ["{type: string, default: 3.10}", /must be string.*quotes/],
    ["{type: integer, default: twelve}", /must be integer/],
    ["{enum: [s, m], default: l}", /allowed values/],
    ["{type: array, items: {type: string}, default: [1]}", /must be string/],
    ["{type: string, required: true, default: null}", /must be string/],
    ["{type: strng}", /Did you mean "string"/],
    ["{type: object, $async: true}", /\$async/],
    ["{type: string, pattern: '('}", /regular expression/],
  ])("%s is an error", async (schema, pattern) => {
    const problems = await problemsOf({ inputs: `{a: ${schema}}` });
    expect(problems).toEqual(only(pattern));
    expect(problems).toEqual(only(/^error/));
  });

  test("x-check-inputs: false spares all but a default of the wrong type", async () => {
    const inputs =
      "{a: {type: str}, b: {type: string, format: email, minLength: 1, default: ''}, c: {type: string, default: 1}}";
    expect(await problemsOf({ inputs, top: "x-check-inputs: false" })).toEqual(only(/^error .*"c"/));
  });

  test.each([
    ["{type: string, format: email}", /"format"/],
    ["{properties: {n: {minimun: 1}}}", /"minimun".*Did you mean "minimum"/],
    ["{type: array, maxLength: 3}", /"maxLength"/],
    ["{then: {type: string}}", /"then"/],
  ])("the ignored keyword of %s is reported", async (schema, pattern) => {
    for (const project of [{ inputs: `{a: ${schema}}` }, { files: agentWith(schema) }]) {
      const problems = await problemsOf(project);
      expect(problems).toEqual(only(pattern));
      expect(problems).toEqual(only(/^warning INVOQ_IGNORED_KEYWORD/));
    }
  });

  test("notes, and properties that are named like keywords, are not", async () => {
    const schema = "{title: T, example: 1, x-unit: m, type: object, properties: {format: {type: integer, minimum: 1}}}";
    expect(await problemsOf({ inputs: `{a: ${schema}}`, files: agentWith(schema) })).toEqual([]);
  });

  test("$async in an output_schema is an error", async () => {
    expect(await problemsOf({ files: agentWith("{$async: true, type: object}") })).toEqual(only(/^error .*\$async/));
  });

  test("schemas/ is found beside the catalog folder, and nothing else there is", async () => {
    const files = { "schemas/s.yaml": "v: {$ref: 'ids.yaml#/id'}", "schemas/ids.yaml": "id: {}", "s.yaml": "v: {}" };
    const referring = (file) => problemsOf({ inputs: `{v: {ref: '${file}#/v'}}`, files });
    expect(await referring("schemas/s.yaml")).toEqual([]);
    expect(await referring("s.yaml")).toEqual(only(/^error S302/));
    expect(await referring("schemas/../s.yaml")).toEqual(only(/^error S302/));
    expect(await referring("schemas/t.yaml")).toEqual(
      only(/looked for .*catalog.schemas.t\.yaml and .*schemas.t\.yaml/),
    );
  });
});

describe("a safeguard under another name", () => {
  test.each([
    [{ members: "needs_approval: true" }, "requires_approval"],
    [{ members: "approvers: [dana]" }, "approval"],
    [{ members: "requiresConfirmation: true" }, "requires_approval"],
    [{ members: "x-needs-approval: true" }, "requires_approval"],
    [{ members: "mutates: true" }, "mutation"],
    [{ members: "side_effects: true" }, "mutation"],
    [{ members: "checkpoint: true" }, "requires_checkpoint"],
    [{ members: "input_bindings: {requires_approval: true}" }, "on a step"],
    [{ top: "approval_required: true" }, "on a step"],
    [{ members: "conditon: 'false'" }, "condition"],
    [{ files: { "catalog/registry.yaml": "agents: []\napprovers: [{name: dana}]" } }, "approvers.yaml"],
  ])("%j is an error that does not advise removing it", async (project, advice) => {
    const problems = await problemsOf(project);
    expect(problems).toEqual(only(new RegExp(`^error .*${advice}`)));
    expect(problems[0]).not.toContain("Remove");
  });

  test("a note and a step's data may speak of approval", async () => {
    expect(await problemsOf({ top: "x-approved-by: legal", members: "input_bindings: {approved: true}" })).toEqual([]);
  });
});

test("${$} writes a dollar sign, and a dollar sign before a reference means what it did", () => {
  const bind = { target: "echo ${$}{HOME} $${search.total_count}", "x-alone": "${$}{a}" };
  const { main, codes } = check([step("search"), step("observe", { bind })]);
  expect(codes).toBe("");
  expect(resolveTemplate(main.steps[1].bindings, () => ({ total_count: 5 }))).toEqual({
    target: "echo ${HOME} $5",
    "x-alone": "${a}",
  });
});

test.each([
  ["{to: {required: true}}", only(/^warning INVOQ_UNSUPPLIED_INPUT .*"to"/)],
  ["{to: {required: true, default: ops}}", []],
  ["{to: {}}", []],
])("a schedule gives no input, and its workflow declares %s", async (inputs, problems) => {
  const top = `workflow_extensions: {requires: [triggers@1]}
  triggers: [{kind: schedule, schedule: {every: 1h}}]`;
  expect(await problemsOf({ inputs, top })).toEqual(problems);
});
