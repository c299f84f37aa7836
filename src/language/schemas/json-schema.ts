import type { Json, JsonObject } from "../../util/json.js";

/** Says what is wrong with a value, or null if it fits. */
export type Check = (value: Json) => string | null;

/** Throws if the schema itself is faulty. The validator is loaded only when someone has a schema. */
export async function compileSchema(schema: JsonObject, subject: string): Promise<Check> {
  const { compile } = await import("./schema-compiler.js");
  return compile(schema, subject);
}
