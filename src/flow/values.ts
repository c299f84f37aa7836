// What a function passes on is often made by `Promise.all` or `allSettled`, or in a `catch`. It would be a poor reason to undo
// a run that such a value holds an `undefined` or an error.
import { InvoqError } from "../errors.js";
import { isObject, type Json, type JsonObject } from "../util/json.js";
import { toJson } from "../util/values.js";
import { FlowError } from "../workflows.js";

function replace(item: unknown): unknown {
  if (item instanceof FlowError) return { message: item.message, reason: item.reason, step: item.step };
  return item instanceof Error ? { message: item.message } : (item ?? null);
}

export function storable(value: unknown, name: string, maxBytes?: number): Json {
  return toJson(value, name, maxBytes, replace);
}

export function storableObject(value: unknown, name: string): JsonObject {
  const json = storable(value, name);
  if (isObject(json)) return json;
  throw new InvoqError("invalid_input", `${name} must be an object, such as { order: "A-1" }`);
}
