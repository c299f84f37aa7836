import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Command } from "commander";
import { InvoqError, messageOf } from "../../errors.js";
import type { ProjectOptions } from "../../project/project.js";
import { define, print } from "../command.js";
import { catalogFlags } from "../options.js";
import { inert } from "../terminal.js";

export function addTypesCommand(program: Command): void {
  define(program, "types", "Write the workflows' inputs and results as TypeScript declarations. Needs no Redis.")
    .examples("types", "types --out src/workflows.d.ts")
    .with(catalogFlags)
    .option("--out <file>", "where to write them", "workflows.d.ts")
    .action(async ({ out, ...options }: ProjectOptions & { out: string }) => {
      const [{ readProject, requireValid }, { declarationsOf, HEADING }] = await Promise.all([
        import("../../project/project.js"),
        import("../../language/types/declarations.js"),
      ]);
      const project = await readProject(options);
      requireValid(project);
      const { workflows } = project.catalog;
      replace(out, declarationsOf(workflows, project.declarations), HEADING);
      print({ file: out, workflows: workflows.map(({ name }) => name) }, () => `Wrote ${inert(out)}.`);
    });
}

/** Only a file that has the same heading is replaced. */
function replace(file: string, text: string, heading: string): void {
  try {
    if (existsSync(file) && !readFileSync(file, "utf8").includes(heading)) throw new Error("invoq did not write it");
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
  } catch (cause) {
    const message = `cannot write ${file} (${messageOf(cause)}); name another file with --out`;
    throw new InvoqError("invalid_input", message, { cause });
  }
}
