import { isObject, member, type Json, type JsonObject } from "./json.js";

const HOLDS_SCHEMAS_BY_NAME = ["properties", "patternProperties", "$defs", "dependentSchemas"];
const HOLDS_SCHEMAS = [
  "items",
  "prefixItems",
  "additionalProperties",
  "contains",
  "allOf",
  "anyOf",
  "oneOf",
  "not",
  "if",
  "then",
  "else",
];

/** The standard's dialect as plain JSON Schema: without `type: any`, `type: "a|b"`, `nullable` and a boolean `required`. */
export function plainSchema(schema: JsonObject): JsonObject {
  const { type, nullable, required, ...others } = schema;
  const entries = Object.entries(others).map(([keyword, value]): [string, Json] => {
    if (HOLDS_SCHEMAS.includes(keyword)) return [keyword, convert(value)];
    if (!HOLDS_SCHEMAS_BY_NAME.includes(keyword) || !isObject(value)) return [keyword, value];
    return [keyword, Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, convert(inner)]))];
  });
  const types = typeof type === "string" ? type.split("|").map((name) => name.trim()) : [type ?? "any"].flat();
  const properties = Object.entries(isObject(schema.properties) ? schema.properties : {});
  const flagged = properties.filter(([, property]) => member(property, "required") === true).map(([name]) => name);
  const plain = {
    ...Object.fromEntries(entries),
    ...(!types.includes("any") && { type: types }),
    required: [...new Set([...(Array.isArray(required) ? required : []), ...flagged])],
  };
  return nullable === true ? { if: { type: "null" }, else: plain } : plain;
}

function convert(value: Json): Json {
  if (Array.isArray(value)) return value.map(convert);
  return isObject(value) ? plainSchema(value) : value;
}
