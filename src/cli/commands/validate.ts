import type { Command } from "commander";
import type { RunsCheck } from "../../gate/check.js";
import { formatDiagnostic, type Diagnostic } from "../../language/diagnostic.js";
import type { Project, ProjectOptions } from "../../project/project.js";
import { DEFAULT_QUEUE } from "../../run/catalog.js";
import { connection, define, list, print } from "../command.js";
import { EXIT } from "../exit.js";
import { projectFlags } from "../options.js";
import { Progress } from "../progress.js";
import { indent, inert, paragraphs } from "../terminal.js";

type Flags = ProjectOptions & { strict?: boolean; runs?: boolean; queues?: string[] };

export function addValidateCommand(program: Command): void {
  define(
    program,
    "validate [path]",
    "Check a catalog, with its handlers and registry. Needs no Redis, unless --runs is given.",
  )
    .examples("validate", "validate catalog/refund.yaml --strict", "validate --runs")
    .with(projectFlags)
    .option("--queues <a,b>", "the queues of the worker to check it for (default: default)", list)
    .option("--runs", "also replay every open run against it, without acting or writing")
    .option("--strict", "fail on warnings too")
    .action(async (catalog: string | undefined, { strict, runs, queues = [DEFAULT_QUEUE], ...options }: Flags) => {
      const { readProject } = await import("../../project/project.js");
      const project = await readProject({ ...options, catalog }, queues, true);
      // Advice is not counted, and scripts that read the JSON do not meet it.
      const { diagnostics, advice } = project;
      const found = [...diagnostics, ...advice].map(formatDiagnostic);
      const text = paragraphs(...found, summary(diagnostics, project.catalog.workflows.length));
      const hasErrors = diagnostics.some(({ severity }) => severity === "error");
      const check = runs && !hasErrors ? await checkRuns(project) : null;
      if (runs) print({ diagnostics, runs: check }, () => paragraphs(text, check && renderCheck(check)));
      else print(diagnostics, () => text);
      const hasWarnings = diagnostics.length + (check?.causes.length ?? 0) > 0 || check?.published === false;
      if (hasErrors || check?.ok === false || (strict && hasWarnings)) process.exitCode = EXIT.failed;
    });
}

async function checkRuns(project: Project): Promise<RunsCheck> {
  const { validateRunsOn } = await import("../../gate/index.js");
  const progress = new Progress();
  const onProgress = ({ checked, total }: RunsCheck): void => progress.show(`${checked} of ${total} open runs checked`);
  return validateRunsOn(project, { ...connection(), onProgress }).finally(() => progress.end());
}

const OUTCOMES = {
  stall: "would stall in",
  suspend: "would be suspended in",
  fail: "would fail to start",
  fail_firing: "would start runs that fail at once, of",
  may_stall: "would stall if a function invoked",
};

function renderCheck({ ok, published, total, causes }: RunsCheck): string {
  const lines = causes.map(({ outcome, workflow, message, count, example }) => {
    const noun = outcome === "fail_firing" ? "schedule" : "run";
    const heading = `${outcome === "may_stall" ? "warning" : "error"}: ${plural(count, noun)} ${OUTCOMES[outcome]} '${inert(workflow)}'`;
    return `${heading}\n${indent(`${inert(message)}\nFor example: invoq ${noun}s show ${inert(example)}`)}`;
  });
  if (!published) lines.push("warning: no worker has used this namespace; check --redis and --namespace");
  return paragraphs(...lines, `${plural(total, "open run")}: ${ok ? "all go on" : "not all would go on"}.`);
}

function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function summary(diagnostics: Diagnostic[], workflows: number): string {
  const errors = diagnostics.filter(({ severity }) => severity === "error").length;
  const found = `${plural(errors, "error")}, ${plural(diagnostics.length - errors, "warning")}.`;
  return errors > 0 ? found : `${plural(workflows, "workflow")}: ${found}`;
}
