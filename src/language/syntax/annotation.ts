import { ANY, NULL, OBJECT, union, type Type } from "../types/type.js";

const MAX_DEPTH = 32;

export const SIMPLE_TYPES = new Map<string, Type>([
  ["string", { kind: "string" }],
  ["number", { kind: "number" }],
  ["integer", { kind: "integer" }],
  ["boolean", { kind: "boolean" }],
  ["object", OBJECT],
  ["null", NULL],
  ["any", ANY],
  ["unknown", ANY],
]);

/** Reads a type such as `map<string, array<number>>`. Null when the text is not one. */
export function parseType(text: string): Type | null {
  const tokens = text.match(/\w+|\S/g) ?? [];
  let next = 0;

  function read(depth: number): Type | null {
    const name = tokens[next++] ?? "";
    if (tokens[next] !== "<") return SIMPLE_TYPES.get(name) ?? null;
    const parameters: Type[] = [];
    do {
      next++;
      const parameter = depth < MAX_DEPTH ? read(depth + 1) : null;
      if (!parameter) return null;
      parameters.push(parameter);
    } while (tokens[next] === ",");
    return tokens[next++] === ">" ? generic(name, parameters) : null;
  }

  const type = read(0);
  return next === tokens.length ? type : null;
}

function generic(name: string, parameters: Type[]): Type | null {
  if (name === "union") return union(parameters);
  const [first = ANY, second = ANY] = parameters;
  if (name === "array" && parameters.length === 1) return { kind: "array", items: first };
  if (name === "nullable" && parameters.length === 1) return union([first, NULL]);
  return name === "map" && parameters.length === 2 ? { ...OBJECT, rest: second } : null;
}
