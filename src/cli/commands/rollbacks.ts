import type { Command } from "commander";
import type { Acting, Paging } from "../../client/shapes.js";
import type { EffectDocument } from "../../run/documents/effects.js";
import { answer, define, withPaging } from "../command.js";
import { inert, paintStatus, place, table } from "../terminal.js";

export function addRollbackCommands(program: Command): void {
  const rollbacks = program.command("rollbacks").description("Deal with undos that are held or have failed.");

  withPaging(define(rollbacks, "list", "List open undos, oldest first.", "rollbacks list")).action(
    (paging: Paging, command: Command) => answer(command, (client) => client.rollbacks.list(paging), renderRollbacks),
  );

  define(rollbacks, "retry <id>", "Give an undo a new set of attempts.", "rollbacks retry undo_k3v9")
    .option("--as <name>", "who asks for it (default: the system user)")
    .action((id: string, options: Acting, command: Command) =>
      answer(
        command,
        (client) => client.rollbacks.retry(id, options),
        ({ rollback_id }) => `Queued ${rollback_id} again.`,
      ),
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
