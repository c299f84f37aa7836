import type { Command } from "commander";
import type { OfWorkflow } from "../../client/bulk.js";
import type { Acting, Paging } from "../../client/shapes.js";
import type { EffectDocument } from "../../run/documents/effects.js";
import { bulkFlags, inBulk, refuseBeside, requireAll } from "../bulk.js";
import { define, print } from "../command.js";
import { pagingFlags } from "../options.js";
import { inert, paintStatus, place, table } from "../terminal.js";

type RetryFlags = OfWorkflow & { all?: boolean; status?: "failed" | "held" };

export function addRollbackCommands(program: Command): void {
  const rollbacks = program.command("rollbacks").description("Deal with undos that are held or have failed.");

  define(rollbacks, "list", "List open undos, oldest first.")
    .examples("rollbacks list")
    .with(pagingFlags)
    .answer((client, paging: Paging) => client.rollbacks.list(paging), renderRollbacks);

  define(rollbacks, "retry [id]", "Give undos a new set of attempts.")
    .examples("rollbacks retry undo_k3v9", "rollbacks retry --all")
    .with(bulkFlags)
    .option("--all", "all that have failed")
    .option("--workflow <name>", "with --all: only those of this workflow")
    .choice("--status <status>", "with --all: which ones (default: failed)", ["failed", "held"])
    .withClient(async ({ rollbacks }, id: string | undefined, { as, ...flags }: RetryFlags) => {
      const { all, dryRun, ...filter } = flags;
      if (id === undefined) {
        requireAll(all);
        return inBulk("queued again", { as, dryRun }, (options) => rollbacks.retryAll({ ...filter, ...options }));
      }
      refuseBeside(id, flags);
      print(await rollbacks.retry(id, { as }), ({ rollback_id }) => `Queued ${rollback_id} again.`);
    });

  define(rollbacks, "resolve <id>", "Say that an effect has been dealt with by hand.")
    .examples(`rollbacks resolve undo_k3v9 --note "Cancelled by phone"`)
    .requiredOption("--note <text>", "what was done")
    .actor("who did it")
    .answer(
      (client, id: string, options: Acting & { note: string }) => client.rollbacks.resolve(id, options),
      ({ rollback_id }) => `Resolved ${rollback_id}.`,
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
