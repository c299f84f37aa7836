import type { Command } from "commander";
import { formatDiagnostic, type Diagnostic } from "../../language/diagnostic.js";
import type { ProjectOptions } from "../../project/project.js";
import { DEFAULT_QUEUE } from "../../run/catalog.js";
import { define, list, print } from "../command.js";
import { EXIT } from "../exit.js";
import { projectFlags } from "../options.js";
import { paragraphs } from "../terminal.js";

type Flags = ProjectOptions & { strict?: boolean; queues?: string[] };

export function addValidateCommand(program: Command): void {
  define(program, "validate [path]", "Check a catalog, with its handlers and registry. Needs no Redis.")
    .examples("validate", "validate catalog/refund.yaml --strict")
    .with(projectFlags)
    .option("--queues <a,b>", "the queues of the worker to check it for (default: default)", list)
    .option("--strict", "fail on warnings too")
    .action(async (catalog: string | undefined, { strict, queues = [DEFAULT_QUEUE], ...options }: Flags) => {
      const { readProject } = await import("../../project/project.js");
      const project = await readProject({ ...options, catalog }, queues, true);
      // Advice is not counted, and scripts that read the JSON do not meet it.
      const { diagnostics, advice } = project;
      const found = [...diagnostics, ...advice].map(formatDiagnostic);
      print(diagnostics, () => paragraphs(...found, summary(diagnostics, project.catalog.workflows.length)));
      if (diagnostics.some(({ severity }) => strict || severity === "error")) process.exitCode = EXIT.failed;
    });
}

function summary(diagnostics: Diagnostic[], workflows: number): string {
  const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const errors = diagnostics.filter(({ severity }) => severity === "error").length;
  const found = `${plural(errors, "error")}, ${plural(diagnostics.length - errors, "warning")}.`;
  return errors > 0 ? found : `${plural(workflows, "workflow")}: ${found}`;
}
