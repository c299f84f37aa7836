// The console's files, and the headers that keep a browser from running anything else.
import { readdirSync, readFileSync } from "node:fs";
import { getMimeType } from "hono/utils/mime";
import { PACKAGE } from "../util/package.js";

/** The built files, even when the server runs from source: a browser cannot run TypeScript. */
const FOLDER = new URL("dist/server/console/", PACKAGE);

export const SECURITY_HEADERS = {
  "Content-Security-Policy": [
    "default-src 'none'",
    ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
    ...["base-uri", "form-action", "frame-ancestors", "trusted-types"].map((directive) => `${directive} 'none'`),
    // With no policy allowed, no string can become markup, even by a mistake in the console's own code.
    "require-trusted-types-for 'script'",
  ].join("; "),
  "Cache-Control": "no-store",
  "Cross-Origin-Opener-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
};

export function consoleFiles(): { path: string; type: string; text: string }[] {
  return readdirSync(FOLDER).flatMap((name) => {
    const type = getMimeType(name);
    if (type === undefined) return [];
    const path = name === "index.html" ? "/" : `/console/${name}`;
    return { path, type, text: readFileSync(new URL(name, FOLDER), "utf8") };
  });
}
