import { constants, copyFileSync, lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { z } from "zod";
import { InvoqError, messageOf } from "../../errors.js";
import { manifest, PACKAGE } from "../../util/package.js";
import { define, print } from "../command.js";
import { indent, inert } from "../terminal.js";

const FILES = [
  "catalog/refund.yaml",
  "catalog/registry.yaml",
  "workers/handlers.ts",
  "workers/courier.ts",
  "test/refund.test.mjs",
];

export function addInitCommand(program: Command): void {
  const description = "Write a small working project. It overwrites nothing.";
  define(program, "init [folder]", description, "init").action((folder = ".", _: unknown, command: Command) => {
    const here = z.string().parse(folder);
    print(command, { written: writeProject(here) }, ({ written }) => render(here, written));
  });
}

/** All of the files or none: some alone could break a project that is there. */
function writeProject(folder: string): string[] {
  const exists = (file: string): boolean => lstatSync(join(folder, file), { throwIfNoEntry: false }) !== undefined;
  try {
    const taken = FILES.filter(exists);
    if (taken.length > 0) throw new Error(`it has ${taken.join(", ")} already, so nothing was written`);
    for (const file of FILES) mkdirSync(dirname(join(folder, file)), { recursive: true });
    for (const file of FILES)
      copyFileSync(new URL(`templates/${file}`, PACKAGE), join(folder, file), constants.COPYFILE_EXCL);
    if (exists("package.json")) return FILES;
    writeFileSync(join(folder, "package.json"), newManifest(), { flag: "wx" });
    return [...FILES, "package.json"];
  } catch (cause) {
    const message = `cannot start a project in ${folder} (${messageOf(cause)}); name another folder, as in "invoq init demo"`;
    throw new InvoqError("invalid_input", message, { cause });
  }
}

function newManifest(): string {
  const { version, dependencies } = manifest;
  const own = { private: true, type: "module", scripts: { test: "node --test" } };
  return `${JSON.stringify({ ...own, dependencies: { invoq: `^${version}`, ...dependencies } }, null, 2)}\n`;
}

function render(folder: string, written: string[]): string {
  return `Wrote${folder === "." ? "" : ` in ${inert(folder)}`}:
${indent(written.join("\n"))}

With invoq and zod installed there, try:
  node --test
  npx invoq dev
  npx invoq run refund --input '{"order": "A-1"}' --wait    # in another terminal`;
}
