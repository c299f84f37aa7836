import { Option, type Command } from "commander";
import type { Client } from "../../client/client.js";
import type { RunFilter } from "../../client/runs.js";
import type { Acting } from "../../client/shapes.js";
import type { RunSummary } from "../../run/documents/notices.js";
import type { RunDocument } from "../../run/documents/run.js";
import { treeOf } from "../../run/documents/tree.js";
import { STATUSES } from "../../run/run.js";
import { answer, define, globalsOf, print, withClient, withPaging } from "../command.js";
import { EXIT } from "../exit.js";
import { follow } from "../live.js";
import { renderRun, renderTrace } from "../run-view.js";
import { ago, inert, paintStatus, table } from "../terminal.js";
import { renderCall } from "./agent.js";
import { announce } from "./run.js";

async function printRun(command: Command, client: Client, run: RunDocument): Promise<void> {
  const trace = globalsOf(command).json ? [] : await client.runs.trace(run.run_id);
  print(command, run, () => renderRun(run, treeOf(trace)));
}

export function addRunsCommands(program: Command): void {
  const runs = program.command("runs").description("Look at runs, and stop or undo them.");

  withPaging(define(runs, "list", "List runs, newest first.", "runs list --status failed"))
    .addOption(new Option("--status <status>", "only those with this status").choices(STATUSES))
    .option("--workflow <name>", "only those of this workflow")
    .action((filter: RunFilter, command: Command) => answer(command, (client) => client.runs.list(filter), renderRuns));

  define(runs, "show <id>", "Show a run as a tree of its steps, or a call to an agent.", "runs show run_k3v9").action(
    (id: string, _: unknown, command: Command) =>
      withClient(command, async (client) => {
        const run = await client.runs.show(id);
        const isCall = run.agent_id !== null || (id.startsWith("call_") && id !== run.id);
        if (isCall) print(command, await client.runs.showCall(id), renderCall);
        else await printRun(command, client, run);
      }),
  );

  define(runs, "trace <id>", "Print everything that happened in a run.", "runs trace run_k3v9 --json").action(
    (id: string, _: unknown, command: Command) => answer(command, (client) => client.runs.trace(id), renderTrace),
  );

  define(runs, "watch <id>", "Follow a run until it ends.", "runs watch run_k3v9").action(
    (id: string, _: unknown, command: Command) => withClient(command, (client) => follow(command, client, id, "ended")),
  );

  define(
    runs,
    "retry <id>",
    "Start a new run from the step that failed, reusing what still stands.",
    "runs retry run_k3v9 --wait",
  )
    .option("--as <name>", "who asks for it (default: the system user)")
    .option("--wait", "wait until it ends, or parks for a person")
    .action((id: string, { wait, ...options }: Acting & { wait?: boolean }, command: Command) =>
      withClient(command, async (client) => announce(command, client, await client.runs.retry(id, options), wait)),
    );

  define(
    runs,
    "export <id>",
    "Write a run's results, errors, rollbacks and messages under .agent/.",
    "runs export run_k3v9",
  )
    .option("--dir <folder>", "where .agent/ goes (default: here)")
    .action((id: string, { dir }: { dir?: string }, command: Command) =>
      answer(
        command,
        (client) => client.runs.export(id, dir),
        (paths) => paths.map(inert).join("\n") || "The call is not done yet.",
      ),
    );

  define(runs, "cancel <id>", "Stop a run, its nested runs, and whatever they have in flight.", "runs cancel run_k3v9")
    .option("--as <name>", "who cancels it (default: the system user)")
    .option("--reason <text>", "why")
    .action((id: string, options: Acting & { reason?: string }, command: Command) =>
      withClient(command, async (client) => printRun(command, client, await client.runs.cancel(id, options))),
    );

  define(runs, "rollback <id>", "Undo what an ended run left standing, and wait for that.", "runs rollback run_k3v9")
    .option("--as <name>", "who asks for it (default: the system user)")
    .action((id: string, options: Acting, command: Command) =>
      withClient(command, async (client) => {
        const run = await client.runs.rollback(id, options);
        await printRun(command, client, run);
        if (run.rollback_status === "failed") process.exitCode = EXIT.failed;
      }),
    );
}

function renderRuns(runs: RunSummary[]): string {
  const rows = runs.map(({ run_id, workflow, agent_id, status, created_at, id }) => [
    run_id,
    inert(agent_id === null ? workflow : `agent ${agent_id}`),
    paintStatus(status),
    ago(created_at),
    inert(id ?? ""),
  ]);
  return table(["RUN", "WORKFLOW", "STATUS", "CREATED", "ID"], rows, "No runs.");
}
