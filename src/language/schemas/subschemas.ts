import { isObject, mapMembers, type Json, type JsonObject } from "../../util/json.js";
import type { Path } from "../diagnostic.js";

const BY_NAME = ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];
const IN_PLACE = [
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames"],
  ...["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
];

/** Rewrites a JSON Schema and every schema inside it, the outer ones first. */
export function mapSchemas(
  schema: JsonObject,
  rewrite: (schema: JsonObject, path: Path) => JsonObject,
  path: Path = [],
): JsonObject {
  const descend = (value: Json, ...keys: Path): Json => {
    if (Array.isArray(value)) return value.map((item, index) => descend(item, ...keys, index));
    return isObject(value) ? mapSchemas(value, rewrite, [...path, ...keys]) : value;
  };
  return mapMembers(rewrite(schema, path), (value, keyword) => {
    if (IN_PLACE.includes(keyword)) return descend(value, keyword);
    if (!BY_NAME.includes(keyword) || !isObject(value)) return value;
    return mapMembers(value, (inner, name) => descend(inner, keyword, name));
  });
}

/** A JSON Schema and every schema inside it. */
export function schemasIn(root: JsonObject): { schema: JsonObject; path: Path }[] {
  const found: { schema: JsonObject; path: Path }[] = [];
  mapSchemas(root, (schema, path) => {
    found.push({ schema, path });
    return schema;
  });
  return found;
}
