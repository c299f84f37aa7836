// Most inputs declare a type and no more. Those are checked without the cost of loading a schema validator.
import type { Json, JsonObject } from "../../util/json.js";
import type { Input } from "../model.js";
import { typesOf } from "../schemas/plain-schema.js";
import { typeOfSchema } from "./from-schema.js";
import { fits, typeOfValue } from "./type.js";

export const TYPES = ["string", "number", "integer", "boolean", "object", "array", "null"];
const SIMPLE_KEYWORDS = ["type", "nullable", "default", "title", "description"];

export function isOnlyType(schema: JsonObject): boolean {
  return (
    Object.keys(schema).every((keyword) => SIMPLE_KEYWORDS.includes(keyword)) &&
    typesOf(schema).every((type) => typeof type === "string" && TYPES.includes(type))
  );
}

/** Why the value is not of the input's `type`, or null. */
export function flawOfType({ required, schema }: Input, value: Json, subject: string): string | null {
  const { nullable = !required } = schema;
  const types = typesOf(schema).filter((type) => typeof type === "string");
  if ((value === null && nullable === true) || fits(typeOfValue(value), typeOfSchema({ type: types }))) return null;
  return `${subject} must be ${types.join(" or ")}`;
}
