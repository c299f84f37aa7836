import { CODE_NAMES, severityOf, type Code, type Severity } from "./codes.js";

/** Keys and indexes from the root of a document. */
export type Path = readonly (string | number)[];

/** A place in a file. `line` and `col` count from 1, and `source` is that line, unless it is very long. */
export interface Position {
  file: string;
  line: number;
  col: number;
  source: string;
}

/** What only some codes add to a location. */
export interface Details {
  /** In code points from the start of the expression, counted from 1. */
  column?: number;
  ref?: string;
  prerequisite?: string;
  store_as?: string;
  first_step?: number;
  expected_type?: string;
  actual_type?: string;
  input_key?: string;
  wait_step?: number;
  sibling?: string;
  /** The safety field, or invoq's `x-` field, that an unknown member was probably meant to be. */
  near_miss?: string;
}

/** A catalog that was checked in memory has no position. */
export interface Location extends Partial<Position>, Details {
  workflow?: string;
  step?: number;
  capability?: string;
  field?: string;
  /** An RFC 6901 pointer. */
  path?: string;
}

export interface Diagnostic {
  code: Code;
  name: string;
  severity: Severity;
  message: string;
  location: Location;
  suggestion: string;
}

/** What is wrong and how to mend it, before its place is known. */
export interface Problem {
  code: Code;
  message: string;
  fix: string;
}

export function diagnose({ code, message, fix }: Problem, location: Location): Diagnostic {
  return { code, name: CODE_NAMES[code], severity: severityOf(code), message, location, suggestion: fix };
}

export function pathOf(issue: { path: PropertyKey[] }): Path {
  return issue.path.filter((key) => typeof key !== "symbol");
}

export function pointerTo(path: Path): string {
  return path.map((key) => `/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

/** A misspelt safety field is only a warning to the standard, but running without it would drop a safeguard. */
export function stopsWorker(diagnostic: Diagnostic): boolean {
  return diagnostic.severity === "error" || diagnostic.location.near_miss !== undefined;
}

export function formatDiagnostic(diagnostic: Diagnostic): string {
  const { source, col } = diagnostic.location;
  const lines = [
    headline(diagnostic),
    ...(source && col ? excerpt(source, col) : []),
    `  fix: ${diagnostic.suggestion}`,
  ];
  return lines.map(inert).join("\n");
}

export function formatInOneLine(diagnostic: Diagnostic): string {
  return inert(`${headline(diagnostic)} ${diagnostic.suggestion}`);
}

function headline({ code, severity, message, location: { file, line, col, path } }: Diagnostic): string {
  const place = file === undefined ? path : [file, line, col].filter((part) => part !== undefined).join(":");
  return `${place ? `${place}: ` : ""}${severity} ${code} ${message}`;
}

const EXCERPT_WIDTH = 160;

function excerpt(source: string, col: number): string[] {
  const start = col > EXCERPT_WIDTH ? col - EXCERPT_WIDTH / 2 : 0;
  const shown = Array.from(source).slice(start, start + EXCERPT_WIDTH);
  return [`  | ${shown.join("")}`, `  | ${" ".repeat(col - 1 - start)}^`];
}

/** Keeps a file's text from steering the terminal. One character stands for one, so the caret stays in place. */
function inert(text: string): string {
  return text.replaceAll("\t", "→").replaceAll(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, "\uFFFD");
}
