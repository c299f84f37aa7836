import { Option, type Command } from "commander";
import type { OfWorkflow } from "../../client/bulk.js";
import type { Acting, Paging } from "../../client/shapes.js";
import type { EffectDocument } from "../../run/documents/effects.js";
import { inBulk, refuseBeside, requireAll, withBulk } from "../bulk.js";
import { answer, define, withPaging } from "../command.js";
import { inert, paintStatus, place, table } from "../terminal.js";

export function addRollbackCommands(program: Command): void {
  const rollbacks = program.command("rollbacks").description("Deal with undos that are held or have failed.");

  withPaging(define(rollbacks, "list", "List open undos, oldest first.", "rollbacks list")).action(
    (paging: Paging, command: Command) => answer(command, (client) => client.rollbacks.list(paging), renderRollbacks),
  );

  withBulk(
    define(
      rollbacks,
      "retry [id]",
      "Give undos a new set of attempts.",
      "rollbacks retry undo_k3v9",
      "rollbacks retry --all",
    ),
  )
    .option("--all", "all that have failed")
    .option("--workflow <name>", "with --all: only those of this workflow")
    .addOption(new Option("--status <status>", "with --all: which ones (default: failed)").choices(["failed", "held"]))
    .action(
      (
        id: string | undefined,
        { as, ...flags }: OfWorkflow & { all?: boolean; status?: "failed" | "held" },
        command: Command,
      ) => {
        const { all, dryRun, ...filter } = flags;
        if (id === undefined) {
          requireAll(all);
          return inBulk(command, "queued again", { as, dryRun }, (client, options) =>
            client.rollbacks.retryAll({ ...filter, ...options }),
          );
        }
        refuseBeside(id, flags);
        return answer(
          command,
          (client) => client.rollbacks.retry(id, { as }),
          ({ rollback_id }) => `Queued ${rollback_id} again.`,
        );
      },
    );

  define(
    rollbacks,
    "resolve <id>",
    "Say that an effect has been dealt with by hand.",
    `rollbacks resolve undo_k3v9 --note "Cancelled by phone"`,
  )
    .requiredOption("--note <text>", "what was done")
    .option("--as <name>", "who did it (default: the system user)")
    .action((id: string, options: Acting & { note: string }, command: Command) =>
      answer(
        command,
        (client) => client.rollbacks.resolve(id, options),
        ({ rollback_id }) => `Resolved ${rollback_id}.`,
      ),
    );
}

function renderRollbacks(effects: EffectDocument[]): string {
  const rows = effects.map(({ rollback_id, rollback_status, path, step, agent_id, attempts }) => [
    rollback_id,
    paintStatus(rollback_status ?? ""),
    path.length > 0 ? place(path, step) : inert(`agent ${agent_id ?? ""}`),
    String(attempts.length),
    inert(attempts.at(-1)?.error ?? ""),
  ]);
  return table(["ROLLBACK", "STATUS", "STEP", "ATTEMPTS", "LAST ERROR"], rows, "No rollback is open.");
}
