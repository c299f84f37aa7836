import type { Json, JsonObject } from "./language/json.js";

/** Says what is wrong with a value, or null if it fits. */
export type Check = (value: Json) => string | null;

/** Throws if the schema itself is faulty. The validator is loaded only when someone has a schema. */
export async function compileSchema(schema: JsonObject, subject: string): Promise<Check> {
  const { Ajv2020 } = await import("ajv/dist/2020.js");
  const ajv = new Ajv2020({ strict: false, validateFormats: false, ownProperties: true });
  const { $schema, ...rules } = schema;
  const validate = ajv.compile(rules);
  return (value) => (validate(value) ? null : ajv.errorsText(validate.errors, { dataVar: subject }));
}
