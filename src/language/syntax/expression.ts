import { own, type Json } from "../../util/json.js";
import type { Problem } from "../diagnostic.js";
import type { Comparison, Expression, Reference } from "../model.js";
import { parseReference, REFERENCE, type ParsedReference } from "./reference.js";

const MAX_BYTES = 4096;
const MAX_DEPTH = 32;
const MAX_INTEGER = 2n ** 53n;

const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/;
const STRING = /"(?:[^"\\]|\\[^])*"/;
const OTHER = /[A-Za-z_]\w*|[=!<>]=|&&|\|\||[^ \t\r\n]/u;
const TOKEN = new RegExp([REFERENCE, STRING, NUMBER, OTHER].map(({ source }) => source).join("|"), "gu");
const ESCAPE = /\\(?:["\\bfnrt]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})/g;

const COMPARISONS: Comparison[] = ["==", "!=", "<", "<=", ">", ">=", "in"];
const KEYWORDS = { null: null, true: true, false: false };

/** What people bring from other languages, and how it is spelt here. */
const RESPELLINGS = {
  "=": "==",
  "&": "&&",
  "|": "||",
  and: "&&",
  or: "||",
  not: "!",
  True: "true",
  False: "false",
  None: "null",
  nil: "null",
};

export interface ParsedExpression {
  expression: Expression;
  references: ParsedReference[];
  /** Where each part starts, in code points from 1. A comparison has the column of its operator. */
  columns: ReadonlyMap<Expression, number>;
}

type SyntaxProblem = Problem & { column: number };

export function parseExpression(text: string): ParsedExpression | SyntaxProblem {
  if (Buffer.byteLength(text) > MAX_BYTES) {
    return { code: "V108", message: `An expression is limited to ${MAX_BYTES} bytes.`, fix: "Split it up.", column: 1 };
  }
  try {
    return new Parser(text).parse();
  } catch (error) {
    if (error instanceof Unparsable) return error.problem;
    throw error;
  }
}

/** None if it does not parse. */
export function referencesInExpression(text: string): Reference[] {
  const parsed = parseExpression(text);
  return "code" in parsed ? [] : parsed.references.map(({ reference }) => reference);
}

class Unparsable extends Error {
  constructor(readonly problem: SyntaxProblem) {
    super(problem.message);
  }
}

interface Token {
  /** Empty at the end of the expression. */
  text: string;
  column: number;
}

class Parser {
  readonly #tokens: Token[];
  readonly #end: Token;
  readonly #references: ParsedExpression["references"] = [];
  readonly #columns = new Map<Expression, number>();
  #next = 0;
  #depth = 0;

  constructor(text: string) {
    const columnAt = (offset: number): number => Array.from(text.slice(0, offset)).length + 1;
    this.#tokens = Array.from(text.matchAll(TOKEN), (match) => ({ text: match[0], column: columnAt(match.index) }));
    this.#end = { text: "", column: columnAt(text.length) };
  }

  parse(): ParsedExpression {
    const expression = this.#or();
    if (this.#token !== this.#end) throw this.#unexpected("an operator");
    return { expression, references: this.#references, columns: this.#columns };
  }

  #or(): Expression {
    return this.#chain("or", "||", () => this.#chain("and", "&&", () => this.#comparison()));
  }

  #chain(kind: "and" | "or", operator: string, operand: () => Expression): Expression {
    const { column } = this.#token;
    const first = operand();
    const operands = [first];
    while (this.#accept(operator)) operands.push(operand());
    return operands.length === 1 ? first : this.#placed({ kind, operands }, column);
  }

  #comparison(): Expression {
    const left = this.#operand();
    const { column } = this.#token;
    const operator = COMPARISONS.find((candidate) => this.#accept(candidate));
    if (!operator) return left;
    const right = this.#operand();
    if (COMPARISONS.some((candidate) => candidate === this.#token.text)) {
      throw this.#invalid("Comparisons cannot be chained.", "Join them with &&, or add parentheses.");
    }
    return this.#placed({ kind: "compare", operator, left, right }, column);
  }

  #operand(): Expression {
    const { text, column } = this.#token;
    if (this.#accept("!")) return this.#placed({ kind: "not", operand: this.#nested(() => this.#operand()) }, column);
    if (this.#accept("(")) {
      const inner = this.#nested(() => this.#or());
      this.#expect(")");
      return inner;
    }
    if (!text.startsWith("${")) return this.#placed({ kind: "literal", value: this.#literal() }, column);
    const parsed = parseReference(text);
    if ("code" in parsed) throw new Unparsable({ ...parsed, column });
    this.#references.push(parsed);
    this.#next++;
    return this.#placed({ kind: "reference", reference: parsed.reference }, column);
  }

  #literal(): Json {
    if (this.#accept("[")) return this.#items("]", () => this.#literal());
    if (this.#accept("{")) return this.#map();
    const { text } = this.#token;
    if (text.startsWith('"')) return this.#string();
    if (/^-?\d/.test(text)) return this.#number();
    const keyword = own(KEYWORDS, text);
    if (keyword === undefined) throw this.#unexpected(text.startsWith("${") ? "a literal" : "a value");
    this.#next++;
    return keyword;
  }

  #map(): Json {
    const keys = new Set<string>();
    const entries = this.#items("}", (): [string, Json] => {
      const token = this.#token;
      const key = this.#string();
      if (keys.has(key)) throw this.#invalid(`The key ${token.text} appears twice.`, "Remove one of them.", token);
      keys.add(key);
      this.#expect(":");
      return [key, this.#literal()];
    });
    return Object.fromEntries(entries);
  }

  #items<T>(close: string, item: () => T): T[] {
    return this.#nested(() => {
      if (this.#accept(close)) return [];
      const items = [item()];
      while (this.#accept(",")) items.push(item());
      this.#expect(close);
      return items;
    });
  }

  #string(): string {
    const { text } = this.#token;
    if (!text.startsWith('"')) throw this.#unexpected("a string");
    if (text === '"') throw this.#invalid("This string is never closed.", "End it with a double quote.");
    if (/\\|[^ -\u{10FFFF}]|\p{Surrogate}/u.test(text.replaceAll(ESCAPE, ""))) {
      const fix = String.raw`The escapes are \" \\ \b \f \n \r \t and \uXXXX, which cannot be a surrogate.`;
      throw this.#invalid("This string holds a control character or an unknown escape.", fix);
    }
    this.#next++;
    return String(JSON.parse(text));
  }

  #number(): number {
    const { text } = this.#token;
    const inexact = /^-?\d+$/.test(text) && BigInt(text.replace("-", "")) > MAX_INTEGER;
    if (inexact || !Number.isFinite(Number(text))) {
      throw this.#invalid(`The number ${text} is too large.`, "Keep integers within 2^53, or compare strings.");
    }
    this.#next++;
    return Number(text);
  }

  #nested<T>(read: () => T): T {
    if (++this.#depth > MAX_DEPTH) throw this.#invalid(`Nesting is limited to ${MAX_DEPTH} levels.`, "Flatten it.");
    const result = read();
    this.#depth--;
    return result;
  }

  get #token(): Token {
    return this.#tokens[this.#next] ?? this.#end;
  }

  #accept(text: string): boolean {
    const found = this.#token.text === text;
    if (found) this.#next++;
    return found;
  }

  #expect(text: string): void {
    if (!this.#accept(text)) throw this.#unexpected(`"${text}"`);
  }

  #placed(expression: Expression, column: number): Expression {
    this.#columns.set(expression, column);
    return expression;
  }

  #unexpected(wanted: string): Unparsable {
    const { text } = this.#token;
    return this.#invalid(`Expected ${wanted}, but ${text ? `found "${text}"` : "the expression ends"}.`, advice(text));
  }

  #invalid(message: string, fix: string, { column } = this.#token): Unparsable {
    return new Unparsable({ code: "V108", message, fix, column });
  }
}

function advice(token: string): string {
  const respelt = own(RESPELLINGS, token);
  if (respelt) return `Did you mean "${respelt}"?`;
  if (/^['‘“]/.test(token)) return "Write strings in straight double quotes.";
  if (/^[A-Za-z_]/.test(token)) return `Write a reference as \${${token}}, and a string as "${token}".`;
  return "Compare references and literals with == != < <= > >= in, and join the results with && || !.";
}
