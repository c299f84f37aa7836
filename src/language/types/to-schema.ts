// JSON Schemas of what capabilities and workflows take and give, for models and for approvers' edits.
import { isObject, mapMembers, type JsonObject } from "../../util/json.js";
import type { Declaration, Workflow } from "../model.js";
import { isStandard } from "../ontology.js";
import { requiredInputs, schemaOfInput } from "../schemas/plain-schema.js";
import { mapSchemas } from "../schemas/subschemas.js";
import { contractOf } from "./contracts.js";
import { inlined } from "./expand.js";
import { type Type } from "./type.js";

/** The output of a standard capability has to fit the standard, whatever its handler declares. */
export function schemaOfCapability(declaration: Declaration, side: "input" | "output"): JsonObject {
  const { id, [side]: declared } = declaration;
  if (declared && (side === "input" || !isStandard(id))) return withoutDialect(inlined(declared));
  return schemaOfType(contractOf(id, declaration)[side]);
}

function withoutDialect({ $schema, $defs, ...schema }: JsonObject): JsonObject {
  return schema;
}

/** A default may be computed, and would then change the catalog's version at every start. */
export function withoutDefaults(schema: JsonObject): JsonObject {
  return mapSchemas(schema, ({ default: _, ...others }) => others);
}

/** What the catalog keeps of an input that is a union or an intersection. */
export function ifCombined(schema: JsonObject | null): { combinedInput?: JsonObject } {
  const isCombined = !schema?.properties && (schema?.anyOf ?? schema?.oneOf ?? schema?.allOf);
  return schema && isCombined ? { combinedInput: withoutDefaults(withoutDialect(schema)) } : {};
}

/** A model is not invited to send null for an input that it may leave out. */
export function schemaOfInputs({ inputs, code }: Workflow): JsonObject {
  if (code?.combinedInput) return code.combinedInput;
  return {
    type: "object",
    properties: Object.fromEntries(
      inputs.map((input) => [input.name, mapSchemas(schemaOfInput({ ...input, required: true }), withPlainType)]),
    ),
    required: requiredInputs(inputs),
    ...(!code?.openInputs && { additionalProperties: false }),
  };
}

/** Some providers take no list of types. */
function withPlainType(schema: JsonObject): JsonObject {
  const { type } = schema;
  return Array.isArray(type) && type.length === 1 ? { ...schema, type: type[0] ?? null } : schema;
}

export function propertiesOf({ properties }: JsonObject): Record<string, JsonObject> {
  return mapMembers(isObject(properties) ? properties : {}, (schema) => (isObject(schema) ? schema : {}));
}

function schemaOfType(type: Type): JsonObject {
  switch (type.kind) {
    case "any":
      return {};
    case "string":
      return { type: "string", ...(type.values && { enum: type.values }) };
    case "array":
      return { type: "array", items: schemaOfType(type.items) };
    case "union":
      return { anyOf: type.members.map(schemaOfType) };
    case "object": {
      const fields = [...type.fields];
      return {
        type: "object",
        properties: Object.fromEntries(fields.map(([name, field]) => [name, schemaOfType(field.type)])),
        required: fields.filter(([, { required }]) => required).map(([name]) => name),
        ...(type.rest && { additionalProperties: schemaOfType(type.rest) }),
      };
    }
    default:
      return { type: type.kind };
  }
}
