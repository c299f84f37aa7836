import { isObject, type JsonObject } from "../../../util/json.js";
import type { Input } from "../../model.js";
import type { SchemaFiles } from "../../schemas/schema-files.js";
import { expandRefs } from "../../types/expand.js";
import { typeOfSchema } from "../../types/from-schema.js";
import type { Root } from "../references/infer.js";
import type { Site } from "../site.js";
import * as shapes from "../../shapes.js";

export interface DeclaredInput {
  input: Input;
  root: Root;
  ref: string | undefined;
}

export function readInputs(site: Site, files: SchemaFiles, required: string[] = []): Map<string, DeclaredInput> {
  return new Map(site.members().map((member) => [member.key, readInput(member, files, required.includes(member.key))]));
}

function readInput(site: Site, files: SchemaFiles, isListed: boolean): DeclaredInput {
  if (site.key === "_recovery") site.report("S303", "The name _recovery is reserved.", "Rename this input.");
  const declaration = site.expectMapping() && isObject(site.value) ? site.value : {};
  const ref = site.at("ref").read(shapes.inputRef);
  // A boolean `required` is about the input, and is no JSON Schema.
  const { required: flag, ...others } = declaration;
  const written = typeof flag === "boolean" ? others : declaration;
  const schema =
    ref === undefined ? expandSchema(site, written, files) : expandSchema(site.at("ref"), { $ref: ref }, files);

  const required = isListed || flag === true;
  const fallback = declaration.default === undefined ? {} : { default: declaration.default };
  return {
    input: { name: site.key, required, ...fallback, schema },
    root: { type: typeOfSchema(schema), mayBeNull: !required, origin: schema.properties ? "standard" : "unchecked" },
    ref,
  };
}

/** A schema that cannot be resolved is reported at `site`, and an open object stands in for it. */
export function expandSchema(site: Site, written: JsonObject, files: SchemaFiles): JsonObject {
  const { schema, problems } = expandRefs(written, { root: written, open: files.open });
  for (const problem of problems) {
    const fix =
      "Point at a schema inside the catalog folder or in schemas/ beside it, as in schemas/order.yaml#/order.";
    site.report("S302", `Cannot resolve this schema: ${problem}.`, fix);
  }
  return problems.length > 0 ? { type: "object" } : schema;
}
