// Unquoted values that YAML reads as something other than what was written.
import type { Scalar } from "yaml";
import { childOf, member, type Json } from "../../util/json.js";
import type { Path, Problem } from "../diagnostic.js";

/** Nobody writes a quantity so: it is a postcode, a phone number or a file mode. */
const NO_QUANTITY = /^(?:\+|-?0\d)/;
const FULL_DIGITS = { useGrouping: false, maximumSignificantDigits: 21 } as const;

/** @param text The whole file. */
export function problemWithUnquoted({ type, tag, value, source, range }: Scalar.Parsed, text: string): Problem | null {
  if (type !== "PLAIN" || tag !== undefined) return null;
  if (typeof value === "number" || typeof value === "bigint") {
    if (source === String(value) || source === value.toLocaleString("en", FULL_DIGITS)) return null;
    return {
      code: NO_QUANTITY.test(source) ? "INVOQ_INVALID_YAML" : "INVOQ_UNQUOTED_VALUE",
      message: `YAML reads ${source} as the number ${value}.`,
      fix: `Put it in quotes to keep it as text, or write ${value}.`,
    };
  }
  // As in `channel: #ops` and `subject: Order #12`. A comment that is meant has a space after its "#".
  const comment = / *#[^\s#]/y;
  comment.lastIndex = range[1];
  if (typeof value === "boolean" || !comment.test(text)) return null;
  return {
    code: "INVOQ_UNQUOTED_VALUE",
    message: 'YAML drops this value from the "#" on, as a comment.',
    fix: 'Put the whole value in quotes, or a space after the "#".',
  };
}

/** For a key without a value between braces, as `{amount: 1,50}` and `{note: Hello, world}` have. */
export function problemWithBareKey(name: string): Problem {
  return {
    code: /^\d/.test(name) ? "INVOQ_INVALID_YAML" : "INVOQ_UNQUOTED_VALUE",
    message: `YAML reads "${name}" as a key of its own, since a comma ends a value between braces.`,
    fix: "Put the whole value in quotes, or give this key a value.",
  };
}

const BOUNDS = /^(?:minimum|maximum|exclusiveM(?:in|ax)imum|multipleOf)$/;
const VALUES = /^(?:default|const|enum|examples)$/;

/** Whether `path` leads to a bound of a schema, or to a value that one of a numeric type lists. */
export function isSchemaNumber(document: Json, path: Path): boolean {
  const position = path.findLastIndex((key) => typeof key === "string");
  const keyword = String(path[position]);
  const type = member(path.slice(0, position).reduce<Json | undefined>(childOf, document), "type");
  return BOUNDS.test(keyword) || (VALUES.test(keyword) && (type === "number" || type === "integer"));
}
