import { readFileSync, statSync } from "node:fs";
import { isScalar, LineCounter, parseAllDocuments, type Document, type YAMLError } from "yaml";
import { messageOf } from "../errors.js";
import type { Json } from "../util/json.js";
import { decodeText } from "../util/text.js";
import { diagnose, pointerTo, type Diagnostic, type Path, type Position, type Problem } from "./diagnostic.js";
import { isSchemaNumber } from "./syntax/unquoted.js";
import { TOO_DEEP, TreeBuilder, type Doubt, type Fault, type Tree } from "./syntax/yaml-tree.js";

export const MAX_FILE_BYTES = 4 * 1024 * 1024;
/** A longer line, such as a whole minified file, is not repeated in every diagnostic. */
const MAX_QUOTED_LINE = 1000;

export interface YamlWarning {
  diagnostic: Diagnostic;
  /** Set when it is about how a number is spelt, which is harmless if that place takes only numbers. */
  numberAt?: Path;
}

export interface YamlFile {
  /** Null when the file is empty, or has diagnostics. */
  value: Json;
  text: string;
  /** All of them errors. */
  diagnostics: Diagnostic[];
  /** Unquoted values that may have been meant otherwise than YAML reads them. */
  warnings: YamlWarning[];
  /**
   * Where `path` was written, or else the nearest member above it that was. That is a scalar's value, unless
   * `part` asks for its key, and the key of a list or a mapping.
   */
  locate: (path: Path, part?: "key" | "value") => Position;
}

/** Never throws: a file that cannot be read has a diagnostic. */
export function readYaml(file: string): YamlFile {
  let text: string;
  try {
    const stats = statSync(file);
    if (!stats.isFile()) return refuse(file, unreadable(new Error("it is not a file")));
    if (stats.size > MAX_FILE_BYTES) return refuse(file, TOO_LARGE);
    text = decodeText(readFileSync(file));
  } catch (error) {
    return refuse(file, unreadable(error));
  }
  return parseYaml(text, file);
}

export function parseYaml(written: string, file: string): YamlFile {
  const text = written.replace(/^\uFEFF/, "").replaceAll(/\r\n?/g, "\n");
  const lineCounter = new LineCounter();
  const { tree, faults, doubts = [] } = parse(text, lineCounter);

  const positionAt = (offset: number): Position => {
    const line = Math.max(1, lineCounter.linePos(offset).line);
    const start = lineCounter.lineStarts[line - 1] ?? 0;
    const source = text.slice(start, lineCounter.lineStarts[line]).trimEnd();
    const surrogatePairs = text.slice(start, offset).match(/[\uD800-\uDBFF]/g)?.length ?? 0;
    const col = offset - start - surrogatePairs + 1;
    return { file, line, col, source: source.length > MAX_QUOTED_LINE ? "" : source };
  };
  // One slip sets off several complaints about its line; the first names the cause.
  const byLine = new Map<number, Diagnostic>();
  for (const fault of faults) {
    const { line } = lineCounter.linePos(fault.offset);
    if (!byLine.has(line)) byLine.set(line, diagnose(fault, { path: "", ...positionAt(fault.offset) }));
  }
  const warnings = doubts
    .filter(({ path, isNumber }) => !isNumber || !isSchemaNumber(tree?.value ?? null, path))
    .map(({ path, isNumber, ...fault }) => ({
      diagnostic: diagnose(fault, { path: pointerTo(path), ...positionAt(fault.offset) }),
      ...(isNumber && { numberAt: path }),
    }));
  return {
    value: tree && faults.length === 0 ? tree.value : null,
    text,
    diagnostics: [...byLine.values()],
    warnings: faults.length === 0 ? warnings : [],
    locate: (path, part = "value") => positionAt(tree ? offsetOf(tree, path, part) : 0),
  };
}

/** The problem of a file or folder that the system would not read. */
export function unreadable(error: unknown): Problem {
  return {
    code: "INVOQ_UNREADABLE_FILE",
    message: `Cannot read this path: ${messageOf(error)}.`,
    fix: "Check that it exists and may be read, and that a file is saved as UTF-8 or UTF-16.",
  };
}

const TOO_LARGE: Problem = {
  code: "INVOQ_LIMIT_EXCEEDED",
  message: `This file is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB.`,
  fix: "Split it into several files.",
};

function refuse(file: string, problem: Problem): YamlFile {
  const empty = parseYaml("", file);
  return { ...empty, diagnostics: [diagnose(problem, { path: "", ...empty.locate([]) })] };
}

function parse(text: string, lineCounter: LineCounter): { tree?: Tree; faults: Fault[]; doubts?: Doubt[] } {
  const documents: Document.Parsed[] = parseAllDocuments(text, {
    lineCounter,
    schema: "core",
    resolveKnownTags: false,
    intAsBigInt: true,
    uniqueKeys: false,
    prettyErrors: false,
  });
  const errors = documents.flatMap((document) => document.errors);
  if (errors.length > 0) return { faults: errors.map((error) => explain(error, text)) };

  const [first, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
  if (second) {
    const [message, fix] = ["A file holds one YAML document.", 'Remove this "---", or start another file.'];
    return { faults: [{ code: "INVOQ_INVALID_YAML", message, fix, offset: second.range[0] }] };
  }
  const builder = new TreeBuilder(text);
  return { tree: builder.build(first?.contents ?? null), faults: builder.faults, doubts: builder.doubts };
}

/** What to look for in a line that does not parse, and the fix for it. */
const LIKELY_CAUSES: [RegExp, string][] = [
  [/^ *\t/, "Indent with spaces instead of tabs."],
  [/\u00A0/, "Replace the no-break space in this line with a plain one."],
  [/\$\{/, 'Quote a value that holds a reference, as in "${order.total: number}".'],
];

function explain({ code, message, pos: [offset] }: YAMLError, text: string): Fault {
  if (code === "RESOURCE_EXHAUSTION") return { ...TOO_DEEP, offset };
  const restOfLine = /.*/y;
  restOfLine.lastIndex = text.lastIndexOf("\n", offset) + 1;
  const line = restOfLine.exec(text)?.[0] ?? "";
  const fix =
    LIKELY_CAUSES.find(([sign]) => sign.test(line))?.[1] ?? "Check the indentation, quotes and brackets here.";
  return { code: "INVOQ_INVALID_YAML", message: `${message}.`, fix, offset };
}

function offsetOf(root: Tree, path: Path, part: "key" | "value"): number {
  let tree = root;
  for (const key of path) {
    const child = tree.children?.get(String(key));
    if (!child) return tree.keyOffset ?? tree.offset;
    tree = child;
  }
  return part === "key" || tree.children ? (tree.keyOffset ?? tree.offset) : tree.offset;
}
