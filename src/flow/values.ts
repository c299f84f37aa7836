// The values that go into a function and come out of it.
import type { z } from "zod";
import type { FlowCall } from "../engine/history.js";
import { InvoqError } from "../errors.js";
import { childOf, isObject, member, type Json, type JsonObject } from "../util/json.js";
import { describeIssues } from "../util/options.js";
import { parseStored } from "../util/parse-stored.js";
import { toJson } from "../util/values.js";
import { FlowError } from "../workflows.js";

// What a function passes on is often made by `Promise.all` or `allSettled`, or in a `catch`. It would be a poor reason to undo
// a run that such a value holds an `undefined` or an error.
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

/** What a call gives, of its step's output. */
export function valueOf(kind: FlowCall["kind"], output: JsonObject | undefined): Json | undefined {
  if (kind === "step") return output;
  if (kind === "sleep" || kind === "undo") return undefined;
  return kind === "waitFor" ? member(childOf(member(output, "data"), 0), "canonical") : member(output, "result");
}

export async function checked(
  schema: z.ZodType | undefined,
  value: unknown,
  name: "input" | "output",
): Promise<unknown> {
  const result = await (schema && parseStored(schema, value));
  if (result?.success === false) throw new FlowError(describeIssues(result.error, name), { reason: `invalid_${name}` });
  return result ? result.data : value;
}
