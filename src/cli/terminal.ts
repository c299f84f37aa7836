// Text for a terminal. Whatever came from a user, an agent or a handler goes through `inert` first.
import { stripVTControlCharacters, styleText } from "node:util";

type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

const UNSAFE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

function escape(character: string): string {
  const units = character.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));
  return units.map((hex) => `\\u${hex}`).join("");
}

/** Spells out escapes, line breaks and invisible characters, which could otherwise redraw or reorder the screen. */
export function inert(text: string): string {
  return text.replaceAll("\n", "\\n").replaceAll(UNSAFE, escape);
}

/** Still valid JSON with the same value, and as safe to print as `inert` text. */
export function inertJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replaceAll(UNSAFE, (character) =>
    character === "\n" ? character : escape(character),
  );
}

export function complain(text: string): void {
  console.error(`invoq: ${inert(text)}`);
}

const LONGEST_VALUE = 400;

/** For a value that may be megabytes long. */
export function shortJson(value: unknown): string {
  const text = inertJson(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}… (--json has all of it)` : text;
}

/** For a command that is printed to be pasted. */
export function shellWord(text: string): string {
  return /^\w[\w.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

export function paint(style: Style, text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

const TONES: [Style, string[]][] = [
  ["green", ["completed", "continued", "approved", "success", "undone", "available", "ok"]],
  ["red", ["failed", "rejected", "expired", "escalated", "suspended", "critical", "error", "unknown"]],
  ["yellow", ["pending", "waiting", "deferred", "compensating", "held", "unavailable", "stands", "warning"]],
  ["cyan", ["running"]],
];

export function paintStatus(status: string, text = status): string {
  return paint(TONES.find(([, statuses]) => statuses.includes(status))?.[0] ?? "dim", inert(text));
}

/** Aligns cells that are already inert. */
export function columns(rows: string[][]): string {
  const width = (cell = ""): number => Array.from(stripVTControlCharacters(cell)).length;
  const widths = rows.reduce<number[]>((most, row) => row.map((cell, at) => Math.max(most[at] ?? 0, width(cell))), []);
  const pad = (cell: string, at: number): string => cell + " ".repeat((widths[at] ?? 0) - width(cell));
  return rows.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

/** The keys of the rows are the headings. */
export function table(rows: Record<string, string>[], ifEmpty: string): string {
  const headings = Object.keys(rows[0] ?? {}).map((heading) => paint("bold", heading));
  return rows.length === 0 ? ifEmpty : columns([headings, ...rows.map((row) => Object.values(row))]);
}

/** Sets them apart by empty lines, without those that have nothing to say. */
export function paragraphs(...texts: (string | null | false)[]): string {
  return texts.filter(Boolean).join("\n\n");
}

/** Lines of `label  value`, without those that have no value. */
export function fields(rows: [string, string | null | false | undefined][]): string {
  return columns(rows.flatMap(([label, value]) => (value ? [[paint("dim", label), value]] : [])));
}

export function indent(text: string): string {
  return text.replaceAll(/^/gm, "  ");
}

export function span(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)}s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)}m`;
  return ms < 172_800_000 ? `${(ms / 3_600_000).toFixed(1)}h` : `${Math.floor(ms / 86_400_000)}d`;
}

export function ago(timestamp: string): string {
  return `${span(Date.now() - Date.parse(timestamp))} ago`;
}

export function place(path: string[], step: string | null): string {
  return inert([...path, ...(step === null ? [] : [step])].join(" > "));
}
