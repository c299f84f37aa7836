import { didYouMean } from "../../util/suggest.js";
import type { Problem } from "../diagnostic.js";
import type { Reference, Segment } from "../model.js";
import type { Type } from "../types/type.js";
import { parseType, SIMPLE_TYPES } from "./annotation.js";

const NAME = "[A-Za-z_][A-Za-z0-9_-]*";
const INDEX = "0|[1-9][0-9]*";
const MAX_INDEX = 2n ** 64n - 1n;

export const IDENT = new RegExp(`^${NAME}$`);
const ROOT = new RegExp(`^${NAME}`);
const SEGMENT = new RegExp(`\\.(${NAME})|\\[(${INDEX})\\]|\\[(${INDEX})?:(${INDEX})?\\]`, "gy");

/** A reference runs to the first `}`, or is left open at the end of the text. */
export const REFERENCE = /\$\{[^}]*\}?/;

/** Stands for "$", so that "${$}{HOME}" is the text "${HOME}". The usual "$${" is taken: it is a price in dollars. */
export const DOLLAR = "${$}";

export interface ParsedReference {
  reference: Reference;
  annotation: Type | null;
}

/** Splits text into prose and references, which are the parts that start with `${`. */
export function splitText(text: string): string[] {
  return text.split(new RegExp(`(${REFERENCE.source})`)).filter((part) => part !== "");
}

/** Reads one match of `REFERENCE`. */
export function parseReference(text: string): ParsedReference | Problem {
  if (!text.endsWith("}")) return { code: "B201", message: `${text} is never closed.`, fix: 'End it with "}".' };
  const body = text.slice(2, -1).trim();
  const root = ROOT.exec(body)?.[0];
  if (root === undefined) return malformed(text);

  const path: Segment[] = [];
  let end = root.length;
  for (const [written, field, index, from, to] of body.slice(end).matchAll(SEGMENT)) {
    if ([index, from, to].some((digits) => digits && BigInt(digits) > MAX_INDEX)) return malformed(text);
    path.push(field ?? toNumber(index) ?? { from: toNumber(from), to: toNumber(to) });
    end += written.length;
  }

  const reference = { text, root, path };
  const rest = body.slice(end).trimStart();
  if (rest === "") return { reference, annotation: null };
  if (!rest.startsWith(":")) return malformed(text);
  const annotation = parseType(rest.slice(1));
  return annotation ? { reference, annotation } : notAType(text, rest.slice(1).trim());
}

/** The root and path of a reference, as they are written between its braces. */
export function formatPath(root: string, path: Segment[]): string {
  return root + path.map(formatSegment).join("");
}

function formatSegment(segment: Segment): string {
  if (typeof segment === "string") return `.${segment}`;
  return typeof segment === "number" ? `[${segment}]` : `[${segment.from ?? ""}:${segment.to ?? ""}]`;
}

function toNumber(digits: string | undefined): number | null {
  return digits === undefined ? null : Number(digits);
}

function malformed(text: string): Problem {
  return {
    code: "B201",
    message: `${text} is not a well-formed reference.`,
    fix: "Write a name, then any of .field, [0] and [1:3], as in ${order.lines[0].price}. For a literal ${, write ${$}{.",
  };
}

function notAType(text: string, written: string): Problem {
  const simple = [...SIMPLE_TYPES.keys()];
  const choices = `Use ${simple.join(", ")}, array<T>, map<K, V>, nullable<T> or union<T, U>.`;
  return {
    code: "B205",
    message: `The annotation of ${text} is not a type.`,
    fix:
      written === "array" ? "Say what it holds: array<object>, or array<any>." : didYouMean(written, simple, choices),
  };
}
