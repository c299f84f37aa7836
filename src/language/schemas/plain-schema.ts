import { isObject, member, type Json, type JsonObject } from "../../util/json.js";
import type { Input } from "../model.js";
import { mapSchemas } from "./subschemas.js";

/** What a value of the input has to fit. One that is not required may be null. */
export function schemaOfInput({ required, schema }: Input): JsonObject {
  return mapSchemas({ nullable: !required, ...schema }, plainSchema);
}

/** Those that a caller has to give. */
export function requiredInputs(inputs: Input[]): string[] {
  return inputs.filter((input) => input.required && !("default" in input)).map(({ name }) => name);
}

/** The names in a schema's `type`, which the standard also lets be written "a|b". Empty if it takes any value. */
export function typesOf({ type }: JsonObject): Json[] {
  const types = typeof type === "string" ? type.split("|").map((name) => name.trim()) : [type ?? "any"].flat();
  return types.includes("any") || types.includes("unknown") ? [] : types;
}

/**
 * The standard's dialect as plain JSON Schema: without `type: any`, `type: "a|b"`, `nullable` and a boolean `required`.
 * References have been expanded, so an `$id` may be there twice, and nothing needs it.
 */
function plainSchema(schema: JsonObject): JsonObject {
  const { type, nullable, required, $id, ...others } = schema;
  if (nullable === true) return { if: { type: "null" }, else: { ...schema, nullable: false } };
  const types = typesOf(schema);
  const properties = Object.entries(isObject(schema.properties) ? schema.properties : {});
  const flagged = properties.filter(([, property]) => member(property, "required") === true).map(([name]) => name);
  const names = new Set([...(Array.isArray(required) ? required : []), ...flagged]);
  return { ...others, ...(types.length > 0 && { type: types }), ...(names.size > 0 && { required: [...names] }) };
}
