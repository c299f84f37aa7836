import type { Command } from "commander";
import type { OfWorkflow } from "../../client/bulk.js";
import type { Paging } from "../../client/shapes.js";
import type { InboxEntry } from "../../run/documents/notices.js";
import { inBulk, refuseBeside, requireAll, withBulk } from "../bulk.js";
import { answer, define, withPaging } from "../command.js";
import { ago, inert, paintStatus, table } from "../terminal.js";

export function addInboxCommands(program: Command): void {
  const inbox = program.command("inbox").description("Read alerts, results and handoffs.");

  withPaging(define(inbox, "list", "List what nobody has acknowledged, newest first.", "inbox list --all"))
    .option("--all", "add the acknowledged")
    .action((filter: Paging, command: Command) =>
      answer(command, (client) => client.inbox.list(filter), renderMessages),
    );

  withPaging(
    define(inbox, "show <id>", "List the alerts that an entry counts, each with its run.", "inbox show msgs_k3v9"),
  ).action((of: string, paging: Paging, command: Command) =>
    answer(command, (client) => client.inbox.list({ ...paging, of }), renderMessages),
  );

  withBulk(
    define(
      inbox,
      "ack [id]",
      "Acknowledge a message, or all that an entry counts.",
      "inbox ack msg_k3v9",
      "inbox ack --all",
    ),
  )
    .option("--all", "every open message")
    .option("--workflow <name>", "with --all: only those of this workflow")
    .action((id: string | undefined, { as, ...flags }: OfWorkflow & { all?: boolean }, command: Command) => {
      const { all, dryRun, workflow } = flags;
      if (id === undefined) {
        requireAll(all);
        return inBulk(command, "acknowledged", { as, dryRun }, (client, options) =>
          client.inbox.ackAll({ workflow, ...options }),
        );
      }
      refuseBeside(id, flags);
      return answer(
        command,
        (client) => client.inbox.ack(id, { as }),
        ({ id, count }) => `Acknowledged ${count > 1 ? `${count} alerts` : id}.`,
      );
    });
}

function renderMessages(messages: InboxEntry[]): string {
  const rows = messages.map(({ id, severity, needs_person, acknowledged, created_at, count, run_id, message }) => [
    id,
    paintStatus(severity),
    acknowledged ? "acknowledged" : needs_person ? "needs a person" : "",
    ago(created_at),
    count > 1 ? `${count} alike` : run_id,
    inert(message),
  ]);
  return table(["MESSAGE", "SEVERITY", "STATE", "WHEN", "RUN", "TEXT"], rows, "The inbox is empty.");
}
