import { isObject, type Json } from "../../util/json.js";

export interface Field {
  type: Type;
  required: boolean;
}

export interface ObjectType {
  kind: "object";
  fields: ReadonlyMap<string, Field>;
  /** The type of every other member, where one is stated. */
  rest: Type | null;
  /** It has no members but its `fields`. */
  closed: boolean;
}

export type Type =
  | { kind: "any" | "null" | "number" | "integer" | "boolean" }
  /** `values` is for TypeScript. The standard's checks know only the kind. */
  | { kind: "string"; values?: string[] }
  | { kind: "array"; items: Type }
  | { kind: "union"; members: Type[] }
  | ObjectType;

export const ANY: Type = { kind: "any" };
export const NULL: Type = { kind: "null" };
export const OBJECT: ObjectType = { kind: "object", fields: new Map(), rest: null, closed: false };

export function union(types: Type[]): Type {
  const members = mergeStrings(types.flatMap(alternatives));
  if (members.some(({ kind }) => kind === "any")) return ANY;
  const distinct = members.filter(
    (member, index) =>
      member.kind === "array" ||
      member.kind === "object" ||
      members.findIndex(({ kind }) => kind === member.kind) === index,
  );
  return distinct.length > 1 ? { kind: "union", members: distinct } : (distinct[0] ?? ANY);
}

function mergeStrings(members: Type[]): Type[] {
  const lists = members.flatMap((member) => (member.kind === "string" ? [member.values] : []));
  const values = lists.every((list) => list !== undefined) ? [...new Set(lists.flat())] : undefined;
  return members.map((member) => (member.kind === "string" ? { kind: "string", values } : member));
}

export function alternatives(type: Type): Type[] {
  return type.kind === "union" ? type.members : [type];
}

export function admitsNull(type: Type): boolean {
  return alternatives(type).some(({ kind }) => kind === "null");
}

/** `null` itself stays as it is. */
export function withoutNull(type: Type): Type {
  return type.kind === "union" ? union(type.members.filter(({ kind }) => kind !== "null")) : type;
}

/** Says nothing of what a list or a mapping holds. */
export function typeOfValue(value: Json): Type {
  if (value === null) return NULL;
  if (Array.isArray(value)) return { kind: "array", items: ANY };
  if (isObject(value)) return OBJECT;
  if (typeof value === "number") return { kind: Number.isInteger(value) ? "integer" : "number" };
  return { kind: typeof value === "string" ? "string" : "boolean" };
}

/** Whether the standard wants an annotation before such a value is bound. */
export function isAmbiguous(type: Type): boolean {
  if (type.kind === "array") return isAmbiguous(type.items);
  if (type.kind === "object") return type.fields.size === 0 && type.rest !== null && isAmbiguous(type.rest);
  return type.kind === "any" || type.kind === "union";
}

/** Whether every `actual` value is an `expected` one. What is not known gets the benefit of the doubt. */
export function fits(actual: Type, expected: Type): boolean {
  if (actual.kind === "any" || expected.kind === "any") return true;
  if (actual.kind === "union") return actual.members.every((member) => fits(member, expected));
  if (expected.kind === "union") return expected.members.some((member) => fits(actual, member));
  if (actual.kind === "array" && expected.kind === "array") return fits(actual.items, expected.items);
  if (actual.kind === "object" && expected.kind === "object") return fits(actual.rest ?? ANY, expected.rest ?? ANY);
  return actual.kind === expected.kind || (actual.kind === "integer" && expected.kind === "number");
}

/** Whether some value could be of both types. */
export function overlaps(left: Type, right: Type): boolean {
  return alternatives(left).some((one) => alternatives(right).some((other) => fits(one, other) || fits(other, one)));
}

/** In annotation syntax. */
export function formatType(type: Type): string {
  switch (type.kind) {
    case "array":
      return `array<${formatType(type.items)}>`;
    case "object":
      return type.rest && type.fields.size === 0 ? `map<string, ${formatType(type.rest)}>` : "object";
    case "union":
      return admitsNull(type)
        ? `nullable<${formatType(withoutNull(type))}>`
        : `union<${type.members.map(formatType).join(", ")}>`;
    default:
      return type.kind;
  }
}
