import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bundle } from "./bundle.js";
import { addCommonJs, keepPublicTypes } from "./entries.js";
import { replySchemas } from "./replies.js";

/** A digest of what `dist` was built from, so that nothing is built twice. */
const STAMP = "dist/.stamp";
const tsc = fileURLToPath(new URL("bin/tsc", import.meta.resolve("typescript/package.json")));

process.chdir(join(import.meta.dirname, ".."));
const filesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((file) => join(folder, file))
    .sort();
const sources = [
  ...filesIn("src"),
  ...filesIn("scripts"),
  ...readdirSync(".").filter((file) => file.endsWith(".json")),
];
const stamp = sources
  .filter((file) => statSync(file).isFile())
  .reduce((hash, file) => hash.update(file).update(readFileSync(file)), createHash("sha256"))
  .digest("hex");
if (existsSync(STAMP) && readFileSync(STAMP, "utf8") === stamp) process.exit();

rmSync("dist", { recursive: true, force: true });
for (const project of ["src/server/console", "tsconfig.build.json"]) {
  const { status } = spawnSync(process.execPath, [tsc, "-p", project, "--noEmit", "false"], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}
cpSync("src/server/console", "dist/server/console", { recursive: true, filter: (file) => !/\.(ts|json)$/.test(file) });

const { fileSchemas } = await import("../dist/project/file-schemas.js");
mkdirSync("dist/schemas");
for (const [name, schema] of fileSchemas()) writeFileSync(`dist/schemas/${name}`, JSON.stringify(schema));
writeFileSync("dist/server/replies.json", replySchemas());

await addCommonJs(keepPublicTypes());
await bundle();
writeFileSync(STAMP, stamp);
