// The package's two entries, for ESM and for CommonJS.
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

const ENTRIES = ["index", join("testing", "index")];

/** Removes the declarations that no entry leads to, and returns the others. */
export function keepPublicTypes() {
  const reached = new Set(ENTRIES.map((entry) => `${entry}.d.ts`));
  for (const file of reached) {
    const imports = readFileSync(join("dist", file), "utf8").matchAll(/"(\.[./\w-]+)\.js"/g);
    for (const [, path] of imports) reached.add(join(dirname(file), `${path}.d.ts`));
  }
  for (const file of readdirSync("dist", { recursive: true })) {
    if (file.endsWith(".d.ts") && !reached.has(file)) rmSync(join("dist", file));
  }
  return reached;
}

/**
 * Node requires the very same modules, so there is one copy of the code. There is one of the types too, which has to be
 * CommonJS for both kinds of module to import it: what `invoq types` declares must reach both.
 */
export function addCommonJs(declarations) {
  for (const file of declarations) {
    cpSync(join("dist", file), join("dist/cjs", file));
    rmSync(join("dist", file));
  }
  writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
  writeFileSync("dist/cjs/index.js", 'module.exports = require("../index.js");\n');
  writeFileSync("dist/cjs/testing/index.js", 'module.exports = require("../../testing/index.js");\n');
  writeFileSync("dist/index.d.ts", 'export * from "./cjs/index.js";\n');
  writeFileSync("dist/testing/index.d.ts", 'export * from "../cjs/testing/index.js";\n');
}
