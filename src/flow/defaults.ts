// An input is parsed again on every replay, and a default such as a new id would then come out otherwise.
import type { Origin } from "../engine/history.js";
import type { Json } from "../util/json.js";

type Defaults = NonNullable<Origin["defaults"]>;

function isContainer(value: unknown): value is Record<string, unknown> {
  return Array.isArray(value) || (value instanceof Object && Object.getPrototypeOf(value) === Object.prototype);
}

function leafOf(value: unknown): Json | undefined {
  if (value instanceof Date) return value.getTime();
  return typeof value === "string" || typeof value === "number" || typeof value === "boolean" ? value : undefined;
}

/** The values that parsing has added. */
export function defaultsIn(parsed: unknown, given: unknown, path: string[] = []): Defaults {
  if (isContainer(parsed))
    return Object.entries(parsed).flatMap(([key, value]) =>
      defaultsIn(value, isContainer(given) ? given[key] : given, [...path, key]),
    );
  const leaf = given === undefined ? leafOf(parsed) : undefined;
  return leaf === undefined ? [] : [[path, leaf]];
}

export function restoreDefaults(parsed: unknown, defaults: Defaults): void {
  for (const [path, value] of defaults) {
    const holder = path.slice(0, -1).reduce((above, key) => (isContainer(above) ? above[key] : undefined), parsed);
    const key = path.at(-1) ?? "";
    if (isContainer(holder) && leafOf(holder[key]) !== value)
      Reflect.set(holder, key, holder[key] instanceof Date ? new Date(Number(value)) : value);
  }
}
