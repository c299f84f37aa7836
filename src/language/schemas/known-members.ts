import { equal, isObject, member, type Json } from "../../util/json.js";

/** The alternatives of a union, at any depth, or else the schema itself. */
export function branchesOf(schema: Json): Json[] {
  const alternatives = member(schema, "anyOf") ?? member(schema, "oneOf");
  return Array.isArray(alternatives) ? alternatives.flatMap(branchesOf) : [schema];
}

/** Those that an object or a list may be meant for. A discriminator rules the others out, unless it fits none. */
export function branchesFor(value: Json, schemas: Json[]): Json[] {
  const branches = schemas.flatMap(branchesOf).filter((schema) => member(schema, "type") !== "null");
  const fitting = branches.filter((schema) =>
    Object.entries(isObject(value) ? value : {}).every(([name, own]) =>
      equal(member(member(member(schema, "properties"), name), "const") ?? own, own),
    ),
  );
  return fitting.length > 0 ? fitting : branches;
}

/** Without the members that zod drops, given the JSON Schemas that it has made for the value. */
export function withoutUnknown(value: Json, schemas: Json[]): Json {
  const branches = branchesFor(value, schemas);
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
