// The standard's public cases for the validator, for expressions and for approval digests.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { loadCatalog } from "../../src/language/catalog.js";
import type { Scope } from "../../src/language/check/references/infer.js";
import { checkOperands } from "../../src/language/check/references/operands.js";
import { formatDiagnostic } from "../../src/language/diagnostic.js";
import { canonical, digest } from "../../src/util/digest.js";
import { evaluate } from "../../src/language/evaluate.js";
import { member, own, type Json } from "../../src/util/json.js";
import { parseExpression } from "../../src/language/syntax/expression.js";
import { typeOfSchema } from "../../src/language/types/from-schema.js";

export interface Case {
  name: string;
  /** Throws when the case fails. */
  run: () => Promise<void> | void;
}

/** Taken as JSON.parse gave it, since rebuilding a value would drop a `__proto__` member. */
const json = z.custom<Json>();
const codes = z.array(z.string());
const verdict = z.object({ errors: codes, warnings: codes.nullish() });

const valuesFile = z.object({
  cases: z.array(z.object({ id: z.string(), expr: z.string(), bindings: json, expect: json })),
});
const checksFile = z.object({
  scope: z.record(z.string(), z.object({ schema: json.optional(), always_present: z.boolean() })),
  cases: z.array(z.object({ id: z.string(), expr: z.string(), expect: codes })),
});
const digestsFile = z.object({
  vectors: z.array(z.object({ name: z.string(), shown: json, canonical: z.string(), digest: z.string() })),
});

export function languageCases(dir: string): Promise<Case[]> {
  return Promise.resolve([
    ...validatorCases(join(dir, "validator")),
    ...valueCases(join(dir, "expression-values.json")),
    ...checkCases(join(dir, "expression-checks.json")),
    ...digestCases(join(dir, "approval-digests.json")),
  ]);
}

function validatorCases(dir: string): Case[] {
  const expected = read(join(dir, "expected.json"), z.record(z.string(), verdict)) ?? {};
  if (existsSync(join(dir, "reference-workflows.yaml"))) expected["reference-workflows.yaml"] ??= { errors: [] };

  return Object.entries(expected).map(([file, { errors, warnings }]) => ({
    name: `validator/${file}`,
    async run() {
      const { diagnostics } = await loadCatalog(join(dir, file));
      for (const [severity, wanted] of [
        ["error", errors],
        ["warning", warnings],
      ] as const) {
        if (!wanted) continue;
        const found = diagnostics.filter((diagnostic) => diagnostic.severity === severity);
        const [actual, listed] = [found.map(({ code }) => code), wanted].map((list) =>
          [...new Set(list)].sort().join(", "),
        );
        const summary = `expected the ${severity}s [${listed}], but got [${actual}]`;
        assert.ok(actual === listed, [summary, ...found.map(formatDiagnostic)].join("\n"));
      }
    },
  }));
}

function valueCases(file: string): Case[] {
  return (read(file, valuesFile)?.cases ?? []).map(({ id, expr, bindings, expect }) => ({
    name: `expression-values/${id}`,
    run() {
      expectSame(expr, outcomeOf(expr, bindings), expect);
    },
  }));
}

/** These cases call every parse fault V108, where the validator tells a faulty reference apart. */
function outcomeOf(text: string, bindings: Json): Json {
  const parsed = parseExpression(text);
  if ("code" in parsed) return { error: "V108" };
  const outcome = evaluate(parsed.expression, (root) => member(bindings, root));
  return "error" in outcome ? { error: "R405" } : outcome;
}

function checkCases(file: string): Case[] {
  const { scope: roots = {}, cases = [] } = read(file, checksFile) ?? {};
  const scope: Scope = ({ root }, report) => {
    const found = own(roots, root);
    if (found) return { type: typeOfSchema(found.schema), mayBeNull: !found.always_present, origin: "standard" };
    report("B202", `"${root}" is not in scope.`, "");
    return null;
  };
  return cases.map(({ id, expr, expect }) => ({
    name: `expression-checks/${id}`,
    run() {
      const parsed = parseExpression(expr);
      const found: string[] = [];
      if ("code" in parsed) found.push(parsed.code);
      else checkOperands(parsed, scope, (code) => found.push(code));
      expectSame(expr, found, expect);
    },
  }));
}

function digestCases(file: string): Case[] {
  return (read(file, digestsFile)?.vectors ?? []).map((vector) => ({
    name: `approval-digests/${vector.name}`,
    run() {
      expectSame("canonical text", canonical(vector.shown), vector.canonical);
      expectSame("digest", digest(vector.shown), vector.digest);
    },
  }));
}

function expectSame(subject: string, actual: Json, expected: Json): void {
  assert.deepEqual(
    actual,
    expected,
    `${subject}: expected ${JSON.stringify(expected)}, but got ${JSON.stringify(actual)}`,
  );
}

function read<T>(file: string, schema: z.ZodType<T>): T | undefined {
  return existsSync(file) ? schema.parse(JSON.parse(readFileSync(file, "utf8"))) : undefined;
}
