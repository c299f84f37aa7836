import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { bundleBin } from "./bundle-bin.js";

const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");

process.chdir(join(import.meta.dirname, ".."));
rmSync("dist", { recursive: true, force: true });

const { status } = spawnSync(process.execPath, [tsc, "-p", "tsconfig.build.json"], { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);

cpSync("src/server/console", "dist/server/console", { recursive: true });
await bundleBin();
chmodSync("dist/cli/main.js", 0o755);
