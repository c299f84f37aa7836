import type { Command } from "commander";
import { formatDiagnostic, stopsWorker, type Diagnostic } from "../language/diagnostic.js";
import type { ProjectOptions } from "../runtime/project.js";
import { define, print } from "./command.js";
import { EXIT } from "./exit.js";
import { withProject } from "./options.js";

export function addValidateCommand(program: Command): void {
  withProject(
    define(
      program,
      "validate [path]",
      "Check a catalog, with its handlers and registry. Needs no Redis.",
      "validate",
      "validate catalog/refund.yaml --strict",
    ),
  )
    .option("--strict", "fail on warnings too")
    .action(
      async (
        catalog: string | undefined,
        { strict, ...options }: ProjectOptions & { strict?: boolean },
        command: Command,
      ) => {
        const { readProject } = await import("../runtime/project.js");
        const project = await readProject({ ...options, catalog });
        const { diagnostics } = project;
        print(command, diagnostics, () =>
          [...diagnostics.map(formatDiagnostic), summary(diagnostics, project.catalog.workflows.length)].join("\n\n"),
        );
        if (diagnostics.some(({ severity }) => strict || severity === "error")) process.exitCode = EXIT.failed;
      },
    );
}

function summary(diagnostics: Diagnostic[], workflows: number): string {
  const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const errors = diagnostics.filter(({ severity }) => severity === "error").length;
  const found = `${plural(errors, "error")}, ${plural(diagnostics.length - errors, "warning")}.`;
  if (errors > 0) return found;
  const refusal = diagnostics.some(stopsWorker)
    ? " A worker will not start until the safety fields above are put right."
    : "";
  return `${plural(workflows, "workflow")}: ${found}${refusal}`;
}
