import { Option, type Command } from "commander";
import type { OfWorkflow } from "../../client/bulk.js";
import type { Acting, Paging } from "../../client/shapes.js";
import type { EffectDocument } from "../../run/documents/effects.js";
import { inBulk, refuseBeside, requireAll, withBulk } from "../bulk.js";
import { answer, define, withPaging } from "../command.js";
import { inert, paintStatus, place, table } from "../terminal.js";

type RetryFlags = OfWorkflow & { all?: boolean; status?: "failed" | "held" };

export function addRollbackCommands(program: Command): void {
  const rollbacks = program.command("rollbacks").description("Deal with undos that are held or have failed.");

  withPaging(define(rollbacks, "list", "List open undos, oldest first.", "rollbacks list")).action((paging: Paging) =>
    answer((client) => client.rollbacks.list(paging), renderRollbacks),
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
    .action((id: string | undefined, { as, ...flags }: RetryFlags) => {
      const { all, dryRun, ...filter } = flags;
      if (id === undefined) {
        requireAll(all);
        return inBulk("queued again", { as, dryRun }, (client, options) =>
          client.rollbacks.retryAll({ ...filter, ...options }),
        );
      }
      refuseBeside(id, flags);
      return answer(
        (client) => client.rollbacks.retry(id, { as }),
        ({ rollback_id }) => `Queued ${rollback_id} again.`,
      );
    });

  define(
    rollbacks,
    "resolve <id>",
    "Say that an effect has been dealt with by hand.",
    `rollbacks resolve undo_k3v9 --note "Cancelled by phone"`,
  )
    .requiredOption("--note <text>", "what was done")
    .option("--as <name>", "who did it (default: the system user)")
    .action((id: string, options: Acting & { note: string }) =>
      answer(
        (client) => client.rollbacks.resolve(id, options),
        ({ rollback_id }) => `Resolved ${rollback_id}.`,
      ),
    );
}

function renderRollbacks(effects: EffectDocument[]): string {
  const rows = effects.map(({ rollback_id, rollback_status, path, step, agent_id, attempts }) => ({
    ROLLBACK: rollback_id,
    STATUS: paintStatus(rollback_status ?? ""),
    STEP: path.length > 0 ? place(path, step) : inert(`agent ${agent_id ?? ""}`),
    ATTEMPTS: String(attempts.length),
    "LAST ERROR": inert(attempts.at(-1)?.error ?? ""),
  }));
  return table(rows, "No rollback is open.");
}
