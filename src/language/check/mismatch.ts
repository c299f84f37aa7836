// Words zod's issues for someone who is looking at YAML.
import type { z } from "zod";
import { isObject, type Json } from "../../util/json.js";
import { didYouMean } from "../../util/suggest.js";
import type { Path } from "../diagnostic.js";

const KINDS: Partial<Record<string, string>> = {
  string: "a string",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping",
};

/** What the value has to be, where its shape does not say so itself. */
export function phrase(issue: z.core.$ZodRawIssue): string {
  switch (issue.code) {
    case "invalid_type":
      return KINDS[issue.expected] ?? issue.expected;
    case "invalid_value":
      return new Intl.ListFormat("en", { type: "disjunction" }).format(issue.values.map(String));
    case "too_small":
      return `${issue.origin === "array" ? "a list of " : ""}at least ${issue.minimum}`;
    case "too_big":
      return `at most ${issue.maximum}`;
    default:
      return "of another form";
  }
}

export function explainMismatch(
  issue: z.core.$ZodIssue,
  path: Path,
  value: Json = null,
): { message: string; fix: string } {
  const message = `${subject(path)} must be ${issue.message}, but is ${describe(value)}.`;
  const fix = `Make it ${issue.message}.`;
  if (issue.code === "invalid_value" && typeof value === "string") {
    return { message, fix: didYouMean(value, issue.values.map(String), fix) };
  }
  const unquoted = issue.message === KINDS.string && (typeof value === "number" || typeof value === "boolean");
  return { message, fix: unquoted ? "Put it in quotes." : fix };
}

function subject(path: Path): string {
  const key = path.at(-1);
  if (key === undefined) return "A workflow file";
  return typeof key === "string" ? `"${key}"` : `This item of "${path.at(-2) ?? ""}"`;
}

function describe(value: Json): string {
  if (value === null) return "empty";
  if (Array.isArray(value)) return `a list of ${value.length}`;
  if (isObject(value)) return "a mapping";
  const text = JSON.stringify(value);
  return text.length > 60 ? `${text.slice(0, 60)}...` : text;
}
