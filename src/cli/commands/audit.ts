import { once } from "node:events";
import type { Command } from "commander";
import type { AuditFilter } from "../../client/audit.js";
import { define, duration, globalsOf, withClient } from "../command.js";
import { inertJson } from "../terminal.js";

export function addAuditCommands(program: Command): void {
  const audit = program.command("audit").description("Read who decided what. The log outlives the runs.");

  define(audit, "export", "Print the audit log as JSON Lines, oldest first.", "audit export --since 30d > audit.jsonl")
    .option("--since <duration>", "only this far back", duration)
    .option("--run <id>", "only the entries of this run")
    .action((filter: AuditFilter, command: Command) =>
      withClient(command, async (client) => {
        const { json } = globalsOf(command);
        const all = [];
        for await (const entry of client.audit.export(filter)) {
          if (json) all.push(entry);
          else if (!process.stdout.write(`${inertJson(entry)}\n`)) await once(process.stdout, "drain");
        }
        if (json) console.log(inertJson(all, 2));
      }),
    );
}
