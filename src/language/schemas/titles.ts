import { isObject, member, type Json } from "../../util/json.js";

export type Titles = Record<string, string>;

/** The `title` of a schema and of each property in it, by dotted path. The items of a list share its path. */
export function titlesOf(schema: Json, path = ""): Titles {
  const [title, properties] = [member(schema, "title"), member(schema, "properties")];
  const alike = [member(schema, "items"), member(schema, "anyOf")].flat().filter(isObject);
  const members = Object.entries(isObject(properties) ? properties : {});
  return Object.fromEntries([
    ...alike.flatMap((inner) => Object.entries(titlesOf(inner, path))),
    ...members.flatMap(([name, inner]) => Object.entries(titlesOf(inner, path ? `${path}.${name}` : name))),
    ...(typeof title === "string" ? [[path, title] as const] : []),
  ]);
}
