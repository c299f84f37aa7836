import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parse } from "dotenv";
import { InvoqError, messageOf } from "../errors.js";
import { decodeText } from "../util/text.js";

/** Null if the folder has none. */
export function readEnvFile(folder: string): NodeJS.Dict<string> | null {
  const file = join(folder, ".env");
  // Python's virtual environments are often folders of that name.
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return null;
  try {
    // Node's own parser loses the variable that follows a line of spaces.
    return parse(decodeText(readFileSync(file)));
  } catch (cause) {
    const message = `${file} cannot be read (${messageOf(cause)}); save it as UTF-8, readable by this user`;
    throw new InvoqError("invalid_input", message, { cause });
  }
}

/** Variables that are set already stay as they are. */
export function loadEnvFile(): void {
  for (const [name, value] of Object.entries(readEnvFile(".") ?? {})) process.env[name] ??= value;
}
