import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { framesOf, InvoqError, messageOf } from "./errors.js";

const moduleSchema = z.looseObject({ __esModule: z.boolean().optional() });
let typeScriptEnabled: Promise<unknown> | undefined;

/** The exports of a user's module, in TypeScript or JavaScript, ESM or CommonJS. */
export async function importModule(file: string): Promise<Record<string, unknown>> {
  if (!existsSync(file)) throw new InvoqError("invalid_catalog", `${file} does not exist; check the path`);
  try {
    if (/\.[cm]?ts$/.test(file)) await (typeScriptEnabled ??= enableTypeScript());
    const exports = { ...moduleSchema.parse(await import(pathToFileURL(resolve(file)).href)) };
    // A module that was compiled to CommonJS has its exports one level down.
    const inner = moduleSchema.safeParse(exports.default).data;
    return inner && ("default" in inner || inner.__esModule) ? inner : { ...inner, ...exports };
  } catch (error) {
    const frame = framesOf(error).find((frame) => !frame.includes("node_modules"));
    const why = `${messageOf(error).replaceAll(/\s*\n\s*/g, " ")}${frame ? `, at ${frame}` : ""}`;
    throw new InvoqError("invalid_catalog", `cannot load ${file}: ${why}`, { cause: error });
  }
}

async function enableTypeScript(): Promise<void> {
  const [esm, cjs] = await Promise.all([import("tsx/esm/api"), import("tsx/cjs/api")]);
  esm.register();
  cjs.register();
}
