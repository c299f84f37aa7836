import type { Command } from "commander";
import type { Acting } from "../../client/shapes.js";
import type { TriggerDocument, WorkflowDocument } from "../../client/workflows.js";
import type { WorkerInfo } from "../../operations/admin/presence.js";
import type { Finding } from "../../store/run-store.js";
import { define, print } from "../command.js";
import { EXIT } from "../exit.js";
import { ago, columns, inert, paintStatus, span, table } from "../terminal.js";

export function addFleetCommands(program: Command): void {
  define(program, "workers", "List the workers that are alive.")
    .examples("workers")
    .answer((client) => client.workers(), renderWorkers);

  const workflows = define(program, "workflows", "List the workflows of the current catalog.")
    .examples("workflows --json")
    .answer((client) => client.workflows(), renderWorkflows);

  for (const [verb, description] of [
    ["pause", "Accept a workflow's runs, but start no new step of them."],
    ["resume", "Let a paused workflow's runs go on."],
  ] as const) {
    define(workflows, `${verb} <name>`, description)
      .examples(`workflows ${verb} refund`)
      .actor("who does it")
      .answer(
        (client, name: string, options: Acting) => client[verb](name, options),
        ({ workflow }) => `'${inert(workflow)}' is ${verb}d.`,
      );
  }

  define(program, "doctor", "Check Redis, the workers and the runs, and say how to fix what is wrong.")
    .examples("doctor")
    .withClient(async (client) => {
      const findings = await client.doctor();
      print(findings, renderFindings);
      if (findings.some(({ severity }) => severity === "error")) process.exitCode = EXIT.failed;
    });
}

function renderWorkers(workers: WorkerInfo[]): string {
  const rows = workers.map(({ worker_id, host, pid, queues, active, concurrency, catalog_version, started_at }) => ({
    WORKER: worker_id,
    PROCESS: inert(`${host}:${pid}`),
    QUEUES: queues.join(","),
    BUSY: `${active} of ${concurrency}`,
    CATALOG: catalog_version,
    STARTED: ago(started_at),
  }));
  return table(rows, 'No worker is running. Start one with "invoq worker".');
}

function renderTrigger(trigger: TriggerDocument): string {
  if (trigger.kind === "event") return `on ${trigger.event.event_type}`;
  if (trigger.kind !== "schedule") return trigger.kind;
  const { schedule } = trigger;
  return "cron" in schedule ? `${schedule.cron} ${schedule.timezone}` : `every ${span(parseInt(schedule.every))}`;
}

function renderWorkflows(workflows: WorkflowDocument[]): string {
  const rows = workflows.map(({ name, paused, inputs, triggers, goal }) => ({
    WORKFLOW: inert(paused ? `${name} (paused)` : name),
    INPUTS: inert(inputs.map((input) => (input.required ? input.name : `${input.name}?`)).join(", ")),
    TRIGGERS: inert(triggers.map(renderTrigger).join(", ")),
    GOAL: inert(goal.trim()),
  }));
  const version = workflows[0] ? `\n\nCatalog version ${workflows[0].catalog_version}` : "";
  return table(rows, "No workflow is published. A worker publishes its catalog when it starts.") + version;
}

function renderFindings(findings: Finding[]): string {
  return columns(
    findings.flatMap(({ severity, check, message, fix }) => [
      [paintStatus(severity), check, inert(message)],
      ...(fix ? [["", "", `fix: ${fix}`]] : []),
    ]),
  );
}
