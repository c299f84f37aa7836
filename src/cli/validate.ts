import type { Command } from "commander";
import { formatDiagnostic, type Diagnostic } from "../language/diagnostic.js";
import type { ProjectOptions } from "../runtime/project.js";
import { define, print } from "./command.js";
import { EXIT } from "./exit.js";
import { withProject } from "./worker.js";

export function addValidateCommands(program: Command): void {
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
  return errors > 0 ? found : `${plural(workflows, "workflow")}: ${found}`;
}
