import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadCatalog } from "../../src/language/catalog.js";
import { formatDiagnostic } from "../../src/language/diagnostic.js";
import { MAX_FILE_BYTES, parseYaml } from "../../src/language/yaml.js";
import { codesOf, folder } from "./support.js";

const CLEAN = `# Standard version: 1.1
greet:
  goal: Saluer à la française
  risk: low
  steps:
    - capability: observe
      purpose: Look
      store_as: seen
      input_bindings: {target: door}
`;
const named = (name) => CLEAN.replace("greet", name);
const load = (content) => loadCatalog(folder({ "a.yaml": content }));

describe("files as people save them", () => {
  test.each([
    ["a BOM", `\uFEFF${CLEAN}`],
    ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
    ["UTF-16 LE", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
    ["UTF-16 BE", Buffer.from(`\uFEFF${CLEAN}`, "utf16le").swap16()],
    ["directives and markers", `\n%YAML 1.2\n---\n${CLEAN}---\n`],
    [
      "anchors and merge keys",
      CLEAN.replace("greet:", "x-a: &a {risk: low, goal: no}\nx-b: &b {risk: high}\ngreet:").replace(
        "  risk: low\n",
        "  <<: [*a, *b]\n",
      ),
    ],
  ])("%s changes nothing", async (_, content) => {
    expect(await load(content)).toEqual({ workflows: (await load(CLEAN)).workflows, diagnostics: [] });
  });

  test("a folder is read at every depth, apart from what is no workflow", async () => {
    const root = folder({
      "z.yaml": named("a"),
      "équipe deux/B.YML": named("b"),
      "empty.yaml": "",
      "comments.yml": "# nothing yet",
      ...Object.fromEntries(
        ["registry.yaml", "approvers.yml", "schemas/s.yaml", ".hidden.yaml", "notes.txt"].map((name) => [name, "a: ["]),
      ),
    });
    symlinkSync(root, join(root, "loop"));
    expect(await loadCatalog(root)).toMatchObject({ workflows: [{ name: "a" }, { name: "b" }], diagnostics: [] });
    expect((await loadCatalog(join(root, "z.yaml"))).workflows).toHaveLength(1);
  });

  test("__proto__ and constructor are plain data", async () => {
    const text = named("__proto__")
      .replace("seen", "constructor")
      .replace("{target: door}", "{target: door, x-a: {__proto__: 1}}");
    const { workflows, diagnostics } = await load(text);
    expect(diagnostics).toEqual([]);
    expect(workflows[0].name).toBe("__proto__");
    expect(JSON.stringify(workflows[0].steps[0].bindings)).toContain("__proto__");
    expect(codesOf(await load(CLEAN.replace("observe", "constructor")))).toBe("V101");
  });
});

describe("files that are refused", () => {
  const bomb = Array.from(
    { length: 30 },
    (_, level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}, *a${level}]`,
  );

  test.each([
    ["a tab", "a:\n\tb: 1", "INVALID_YAML", 2, 1],
    ["a duplicate key", "a:\n  b: 1\n  b: 2", "INVALID_YAML", 3, 3],
    ["a negation that YAML would drop", "a: ! ${b}", "INVALID_YAML", 1, 6],
    ["an inexact integer", "a: 9007199254740993", "INVALID_YAML", 1, 4],
    ["infinity", "a: .inf", "INVALID_YAML", 1, 4],
    ["half a character", 'a: "\\ud800"', "INVALID_YAML", 1, 4],
    ["an alias of itself", "a: &a [*a]", "INVALID_YAML", 1, 8],
    ["two documents", "a: 1\n---\nb: 2", "INVALID_YAML", 2, 1],
    ["another encoding", Buffer.from("a: é", "latin1"), "UNREADABLE_FILE", 1, 1],
    ["deep nesting", "[".repeat(102) + "]".repeat(102), "LIMIT_EXCEEDED", 1, 102],
    ["an alias bomb", ["a0: &a0 []", ...bomb].join("\n"), "LIMIT_EXCEEDED", 13, 12],
    ["too many bytes", "#".repeat(MAX_FILE_BYTES + 1), "LIMIT_EXCEEDED", 1, 1],
  ])("%s", async (_, content, name, line, col) => {
    expect((await load(content)).diagnostics).toMatchObject([{ code: `INVOQ_${name}`, location: { line, col } }]);
  });

  test("a missing path", async () => {
    expect(codesOf(await loadCatalog(join(folder({}), "nope")))).toBe("INVOQ_UNREADABLE_FILE");
  });

  test("one name in two files names both places", async () => {
    const root = folder({ "a.yaml": CLEAN, "b.yaml": CLEAN });
    expect((await loadCatalog(root)).diagnostics).toMatchObject([
      {
        code: "INVOQ_DUPLICATE_WORKFLOW",
        message: expect.stringContaining("a.yaml:2"),
        location: { file: join(root, "b.yaml"), line: 2 },
      },
    ]);
  });
});

describe("schema files", () => {
  const files = {
    "secret.yaml": "s: {type: string}",
    "catalog/schemas/order.yaml":
      "order: {properties: {id: {$ref: 'ids.yaml#/id', title: Id}}}\nloop: {items: {$ref: '#/loop'}}",
    "catalog/schemas/ids.yaml": "id: {type: string, title: Any}",
  };
  function withRef(ref) {
    const root = folder({
      ...files,
      "catalog/team/a.yaml": `${CLEAN}  inputs: {order: {ref: "${ref}", type: number}}`,
    });
    symlinkSync(join(root, "secret.yaml"), join(root, "catalog/schemas/link.yaml"));
    return loadCatalog(join(root, "catalog"));
  }

  test("refs are resolved across files", async () => {
    const { workflows } = await withRef("schemas/order.yaml#/order");
    expect(workflows[0].inputs[0].schema).toEqual({ properties: { id: { type: "string", title: "Id" } } });
  });

  test.each([
    "../../secret.yaml#/s",
    "../secret.yaml#/s",
    "schemas/link.yaml#/s",
    "schemas/nope.yaml#/a",
    "schemas/order.yaml#/nope",
    "schemas/order.yaml#/loop",
  ])("%s is S302", async (ref) => {
    expect(codesOf(await withRef(ref))).toBe("S302");
  });

  test("a schema that doubles at each level is cut off", async () => {
    const levels = Array.from(
      { length: 40 },
      (_, n) => `l${n}: {anyOf: [{$ref: '#/l${n + 1}'}, {$ref: '#/l${n + 1}'}]}`,
    );
    const root = folder({
      "schemas/s.yaml": [...levels, "l40: {}"].join("\n"),
      "a.yaml": `${CLEAN}      output_conforms_to: schemas/s.yaml#/l0`,
    });
    expect(codesOf(await loadCatalog(root))).toBe("S302");
  });
});

describe("positions", () => {
  test("a diagnostic points into an expression, and is shown with its line and fix", async () => {
    const file = join(folder({ "a.yaml": `${CLEAN}      condition: '"😀" = 1'` }), "a.yaml");
    const [diagnostic] = (await loadCatalog(file)).diagnostics;
    expect(diagnostic).toMatchObject({
      name: "INVALID_EXPRESSION",
      location: {
        workflow: "greet",
        step: 0,
        capability: "observe",
        field: "condition",
        path: "/greet/steps/0/condition",
        column: 5,
      },
    });
    expect(formatDiagnostic(diagnostic).split("\n")).toEqual([
      `${file}:10:23: error V108 Expected an operator, but found "=".`,
      `  |       condition: '"😀" = 1'`,
      "  |                       ^",
      '  fix: Did you mean "=="?',
    ]);
  });

  test("all problems come in one pass, from top to bottom", async () => {
    const text = CLEAN.replace("1.1", "3.0")
      .replace("low", "lo")
      .replace("purpose", "purpse")
      .replace("door", '"the ${dor}"');
    const places = (await load(text)).diagnostics.map(
      ({ code, location }) => `${code} ${location.line}:${location.col}`,
    );
    expect(places).toEqual(["V109 1:1", "S303 4:9", "S304 6:7", "W604 7:7", "B202 9:37"]);
  });

  test("control characters in a file cannot steer the terminal", async () => {
    const { diagnostics } = await load(CLEAN.replace("observe", '"\\e[2J" # \u001B[2J\u202E'));
    expect(formatDiagnostic(diagnostics[0]).replaceAll("\n", "")).toMatch(/^[^\p{Cc}\u202E]*$/u);
  });

  test("any path of any YAML file can be located", () => {
    const { locate } = parseYaml("agents:\n  - id: courier\n", "registry.yaml");
    expect(locate(["agents", 0, "id"])).toEqual({ file: "registry.yaml", line: 2, col: 9, source: "  - id: courier" });
    expect(locate(["agents", 0, "id"], "key").col).toBe(5);
    expect(locate(["agents", 3]).line).toBe(1);
  });
});
