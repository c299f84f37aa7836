// Hides secrets in what an agent sends back, by putting a stand-in such as `${env:TOKEN}` in the place of each.
import { isObject, type Json } from "../../util/json.js";

/** Blotting out shorter values would garble replies, and hide nothing that could not be guessed. */
export const SHORTEST_SECRET = 4;
/** What `${env:` becomes where the agent wrote it itself, so that its rollback can tell that from a stand-in. */
export const LITERAL = "${env:literal:";

/** One way of writing a secret, or a part of one. */
export interface Mark {
  standIn: string;
  length: number;
  /** From `startOf`. */
  start: number;
  /** It is probably an ordinary word, and hiding it in a result would spoil that. */
  onlyInFailures?: boolean;
}

export type Matcher = Mark & { matches: (candidate: string) => boolean };

/** One byte about the first four characters, which rules out most places without a closer look. */
export function startOf(text: string, at = 0): number {
  let start = 0;
  for (let index = at; index < at + SHORTEST_SECRET; index++) start = (start * 31 + text.charCodeAt(index)) & 0xff;
  return start;
}

export class Mask {
  private readonly byStart: Matcher[][] = [];
  private readonly variables = new Set(["literal"]);

  constructor(matchers: Matcher[], of: "result" | "failure") {
    for (const matcher of matchers.toSorted((a, b) => b.length - a.length)) {
      if (of === "failure" || !matcher.onlyInFailures) (this.byStart[matcher.start] ??= []).push(matcher);
      this.variables.add(/(?<=^\$\{env:)\w+/.exec(matcher.standIn)?.[0] ?? "literal");
    }
  }

  /** For what a rollback will be given. Anyone else is given it `asShown`. */
  hide(value: Json): Json {
    const escape = (text: string): string =>
      text.replaceAll(/\$\{env:(?=(\w+))/g, (opening, name: string) => (this.variables.has(name) ? LITERAL : opening));
    return mapText(value, (text) => this.replace(text, escape));
  }

  hideInText(text: string): string {
    return this.replace(text, (rest) => rest);
  }

  private replace(text: string, changeRest: (rest: string) => string): string {
    let hidden = "";
    let from = 0;
    const last = this.byStart.length === 0 ? -1 : text.length - SHORTEST_SECRET;
    for (let at = 0; at <= last; at++) {
      const found = this.byStart[startOf(text, at)]?.find((matcher) => isAt(matcher, text, at));
      if (!found) continue;
      hidden += changeRest(text.slice(from, at)) + found.standIn;
      from = at + found.length;
      at = from - 1;
    }
    return hidden + changeRest(text.slice(from));
  }
}

/** A short word or number does not count inside a longer one: "prod" in "product", or 8080 in 180800. */
function isAt({ length, matches }: Matcher, text: string, at: number): boolean {
  const candidate = text.slice(at, at + length);
  if (!matches(candidate)) return false;
  const neighbours = text.charAt(at - 1) + text.charAt(at + length);
  const isPiece = (kind: RegExp): boolean =>
    Array.from(candidate).every((it) => kind.test(it)) && kind.test(neighbours);
  return length >= 8 || ![/[a-z]/, /\d/].some(isPiece);
}

/** The secrets stay hidden, and the rest is as the agent wrote it. */
export function asShown(value: Json): Json {
  return mapText(value, (text) => text.replaceAll(LITERAL, "${env:"));
}

export function mapText(value: Json, change: (text: string) => string): Json {
  if (typeof value === "string") return change(value);
  if (typeof value === "number") return change(String(value)) === String(value) ? value : change(String(value));
  if (Array.isArray(value)) return value.map((item) => mapText(item, change));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapText(item, change)]));
}
