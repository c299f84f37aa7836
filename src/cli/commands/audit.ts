import { once } from "node:events";
import type { Command } from "commander";
import type { AuditFilter, TrimOptions } from "../../client/audit.js";
import { bulkFlags } from "../bulk.js";
import { define, duration, globals, print } from "../command.js";
import { inertJson } from "../terminal.js";

export function addAuditCommands(program: Command): void {
  const audit = program.command("audit").description("Read who decided what. The log outlives the runs.");

  define(audit, "export", "Print the audit log as JSON Lines, oldest first.")
    .examples("audit export --since 30d > audit.jsonl")
    .option("--since <time>", "only since then: a time, or a duration ago", (text) =>
      /^[\d.]+$/.test(text) ? duration(text) : text,
    )
    .option("--run <id>", "only the entries of this run")
    .withClient(async (client, filter: AuditFilter) => {
      const all = [];
      for await (const entry of client.audit.export(filter)) {
        if (globals.json) all.push(entry);
        else if (!process.stdout.write(`${inertJson(entry)}\n`)) await once(process.stdout, "drain");
      }
      if (globals.json) console.log(inertJson(all, 2));
    });

  define(audit, "trim", "Remove old entries. Export them first, if you must keep them.")
    .examples("audit trim --before 400d")
    .with(bulkFlags)
    .requiredOption("--before <time>", "a time, or a duration ago")
    .withClient(async (client, options: TrimOptions) => {
      const verb = options.dryRun ? "Would remove" : "Removed";
      print(await client.audit.trim(options), ({ matched }) => `${verb} ${matched} entries.`);
    });
}
