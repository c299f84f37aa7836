import type { Json, JsonObject } from "../../util/json.js";

/** Says what is wrong with a value, or null if it fits. */
export type Check = (value: Json) => string | null;

let compiler: Promise<typeof import("./schema-compiler.js")> | undefined;

/** The validator is loaded only when someone has a schema. Under a loader even a second `import` would do I/O. */
export function loadCompiler(): NonNullable<typeof compiler> {
  return (compiler ??= import("./schema-compiler.js"));
}

/** Throws if the schema itself is faulty. */
export async function compileSchema(schema: JsonObject, subject: string): Promise<Check> {
  const { compile } = await loadCompiler();
  return compile(schema, subject);
}
