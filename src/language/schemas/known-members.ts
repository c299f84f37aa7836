import { equal, isObject, mapMembers, member, type Json } from "../../util/json.js";

/** The alternatives of a union, at any depth, or else the schema itself. */
export function branchesOf(schema: Json): Json[] {
  const alternatives = member(schema, "anyOf") ?? member(schema, "oneOf");
  return Array.isArray(alternatives) ? alternatives.flatMap(branchesOf) : [schema];
}

export function propertyOf(schema: Json, name: string): Json {
  return member(member(schema, "properties"), name);
}

/** Those that an object or a list may be meant for. A discriminator rules the others out, unless it fits none. */
export function branchesFor(value: Json, schemas: Json[]): Json[] {
  const branches = schemas.flatMap(branchesOf).filter((schema) => member(schema, "type") !== "null");
  const fitting = branches.filter((schema) =>
    Object.entries(isObject(value) ? value : {}).every(([name, own]) =>
      equal(member(propertyOf(schema, name), "const") ?? own, own),
    ),
  );
  return fitting.length > 0 ? fitting : branches;
}

/** Leaves out members at any depth. Each is judged with the schemas that its object may be meant for. */
export function withoutMembers(
  value: Json,
  schemas: Json[],
  isLeftOut: (name: string, own: Json, branches: Json[]) => boolean,
): Json {
  const branches = branchesFor(value, schemas);
  if (Array.isArray(value)) {
    const items = branches.map((schema) => member(schema, "items"));
    return value.map((item) => withoutMembers(item, items, isLeftOut));
  }
  if (!isObject(value) || branches.length === 0) return value;
  return mapMembers(value, (own, name) => {
    const declared = branches.map((schema) => propertyOf(schema, name)).filter((schema) => schema !== null);
    return isLeftOut(name, own, branches) ? undefined : withoutMembers(own, declared, isLeftOut);
  });
}

/** Without the members that zod drops, given the JSON Schema that it has made for the value. */
export function withoutUnknown(value: Json, schema: Json): Json {
  const drops = (branch: Json, name: string): boolean =>
    isObject(member(branch, "properties")) &&
    (propertyOf(branch, name) ?? member(branch, "additionalProperties")) === null;
  return withoutMembers(value, [schema], (name, _, branches) => branches.every((branch) => drops(branch, name)));
}
