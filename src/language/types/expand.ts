import { childOf, isObject, mapMembers, type Json, type JsonObject } from "../../util/json.js";

const MAX_VALUES = 100_000;
const MAX_DEPTH = 200;

/** A document that holds schemas, and the way to the files that it names. */
export interface SchemaDocument {
  root: Json;
  /** A string says why the file cannot be had. */
  open: (file: string) => SchemaDocument | string;
}

/** Replaces each `$ref` by its target, with the keywords beside it laid on top. An open schema stands in for one that fails. */
export function expandRefs(schema: JsonObject, home: SchemaDocument): { schema: JsonObject; problems: string[] } {
  const problems = new Set<string>();
  const inProgress = new Set<JsonObject>([schema]);
  let budget = MAX_VALUES;

  const giveUp = (problem: string): JsonObject => {
    problems.add(problem);
    return {};
  };

  function expandValue(value: Json, document: SchemaDocument, depth: number): Json {
    if (--budget < 0 || depth > MAX_DEPTH) return giveUp("it expands past the size limit");
    if (Array.isArray(value)) return value.map((item) => expandValue(item, document, depth + 1));
    return isObject(value) ? expandObject(value, document, depth + 1) : value;
  }

  function expandObject(object: JsonObject, document: SchemaDocument, depth: number): JsonObject {
    const { $ref, ...siblings } = object;
    const expanded = mapMembers(typeof $ref === "string" ? siblings : object, (value) =>
      expandValue(value, document, depth),
    );
    return typeof $ref === "string" ? { ...expandRef($ref, document, depth), ...expanded } : expanded;
  }

  function expandRef(ref: string, from: SchemaDocument, depth: number): JsonObject {
    const found = dereference(ref, from);
    if (typeof found === "string") return giveUp(found);
    if (inProgress.has(found.target)) return giveUp(`"${ref}" leads back to itself`);
    inProgress.add(found.target);
    const expanded = expandValue(found.target, found.document, depth);
    inProgress.delete(found.target);
    return isObject(expanded) ? expanded : {};
  }

  return { schema: expandObject(schema, home, 0), problems: [...problems] };
}

/** For a schema that zod has made. A recursive one is open from where it recurs, and zod has the last word on it. */
export function inlined(schema: JsonObject): JsonObject {
  return expandRefs(schema, { root: schema, open: () => "it has no files" }).schema;
}

/** The file that `file#/pointer` names, or "" for the document itself. */
export function fileOf(ref: string): string {
  return ref.split("#", 1)[0] ?? "";
}

function dereference(ref: string, from: SchemaDocument): { target: JsonObject; document: SchemaDocument } | string {
  const file = fileOf(ref);
  const document = file === "" ? from : from.open(file);
  if (typeof document === "string") return document;
  const [start, ...tokens] = ref.slice(file.length + 1).split("/");
  const keys = tokens.map((token) => token.replaceAll("~1", "/").replaceAll("~0", "~"));
  const target = keys.reduce<Json | undefined>(childOf, document.root);
  return start === "" && isObject(target) ? { target, document } : `"${ref}" does not point at a schema`;
}
