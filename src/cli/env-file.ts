import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { InvoqError, messageOf } from "../errors.js";
import { decodeText } from "../util/text.js";

/** Null if the folder has none. */
export function readEnvFile(folder: string): NodeJS.Dict<string> | null {
  const file = join(folder, ".env");
  // Python's virtual environments are often folders of that name.
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return null;
  try {
    return parseEnv(decodeText(readFileSync(file)).replaceAll(/\r\n?/g, "\n"));
  } catch (cause) {
    const message = `${file} cannot be read (${messageOf(cause)}); save it as UTF-8, readable by this user`;
    throw new InvoqError("invalid_input", message, { cause });
  }
}

/** Variables that are set already stay as they are. */
export function loadEnvFile(): void {
  for (const [name, value] of Object.entries(readEnvFile(".") ?? {})) process.env[name] ??= value;
}
