import { isObject, member, type Json } from "../../util/json.js";

/** Without the members that zod drops, given the JSON Schemas that it has made for the value. */
export function withoutUnknown(value: Json, schemas: Json[]): Json {
  const branchesOf = (schema: Json): Json[] => {
    const alternatives = member(schema, "anyOf") ?? member(schema, "oneOf");
    return Array.isArray(alternatives)
      ? alternatives.flatMap(branchesOf)
      : member(schema, "type") === "null"
        ? []
        : [schema];
  };
  const branches = schemas.flatMap(branchesOf);
  if (Array.isArray(value))
    return value.map((item) =>
      withoutUnknown(
        item,
        branches.map((schema) => member(schema, "items")),
      ),
    );
  const drops = (schema: Json): boolean =>
    isObject(member(schema, "properties")) && member(schema, "additionalProperties") === null;
  if (!isObject(value) || branches.length === 0) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, own]) => {
      const declared = branches
        .map((schema) => member(member(schema, "properties"), key))
        .filter((schema) => schema !== null);
      return declared.length === 0 && branches.every(drops) ? [] : [[key, withoutUnknown(own, declared)]];
    }),
  );
}
