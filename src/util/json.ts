export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Reads an own member only, so that names such as `constructor` are plain data. */
export function own<T>(record: Readonly<Record<string, T>>, key: string): T | undefined {
  return Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Assigning to `__proto__` would not make a member. `Object.fromEntries` would, but is slow. */
export function setMember(object: JsonObject, key: string, value: Json): void {
  if (key !== "__proto__") object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** The member of an object, or null: the way references read. */
export function member(value: Json | undefined, key: string): Json {
  return isObject(value) ? (own(value, key) ?? null) : null;
}

/** An item of a list, or an own member of an object. */
export function childOf(value: Json | undefined, key: string | number): Json | undefined {
  if (Array.isArray(value)) return value[Number(key)];
  return isObject(value) ? own(value, String(key)) : undefined;
}

/** Leaves out the members for which `change` gives undefined. */
export function mapMembers<From, To>(
  record: Readonly<Record<string, From>>,
  change: (value: From, key: string) => To | undefined,
): Record<string, To> {
  const entries = Object.entries(record).map(([key, value]) => [key, change(value, key)] as const);
  return Object.fromEntries(entries.filter((entry): entry is [string, To] => entry[1] !== undefined));
}

export function equal(left: Json, right: Json): boolean {
  if (Array.isArray(left) && Array.isArray(right)) {
    return left.length === right.length && left.every((item, index) => equal(item, right[index] ?? null));
  }
  if (isObject(left) && isObject(right)) {
    const entries = Object.entries(left);
    return (
      entries.length === Object.keys(right).length &&
      entries.every(([key, value]) => Object.hasOwn(right, key) && equal(value, member(right, key)))
    );
  }
  return left === right;
}

export const MAX_DEPTH = 100;
