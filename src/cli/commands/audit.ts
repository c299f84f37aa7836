import { once } from "node:events";
import type { Command } from "commander";
import type { AuditFilter, TrimOptions } from "../../client/audit.js";
import { withBulk } from "../bulk.js";
import { answer, define, duration, globals, withClient } from "../command.js";
import { inertJson } from "../terminal.js";

export function addAuditCommands(program: Command): void {
  const audit = program.command("audit").description("Read who decided what. The log outlives the runs.");

  define(audit, "export", "Print the audit log as JSON Lines, oldest first.", "audit export --since 30d > audit.jsonl")
    .option("--since <time>", "only since then: a time, or a duration ago", (text) =>
      /^[\d.]+$/.test(text) ? duration(text) : text,
    )
    .option("--run <id>", "only the entries of this run")
    .action((filter: AuditFilter) =>
      withClient(async (client) => {
        const all = [];
        for await (const entry of client.audit.export(filter)) {
          if (globals.json) all.push(entry);
          else if (!process.stdout.write(`${inertJson(entry)}\n`)) await once(process.stdout, "drain");
        }
        if (globals.json) console.log(inertJson(all, 2));
      }),
    );

  withBulk(
    define(audit, "trim", "Remove old entries. Export them first, if you must keep them.", "audit trim --before 400d"),
  )
    .requiredOption("--before <time>", "a time, or a duration ago")
    .action((options: TrimOptions) =>
      answer(
        (client) => client.audit.trim(options),
        ({ matched }) => `${options.dryRun ? "Would remove" : "Removed"} ${matched} entries.`,
      ),
    );
}
