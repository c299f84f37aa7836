import { Command } from "commander";
import { addAgentCommands } from "./agent.js";
import { addApprovalCommands } from "./approvals.js";
import { addAuditCommands } from "./audit.js";
import { addDevCommand } from "./dev.js";
import { addEventCommands } from "./events.js";
import { addFleetCommands } from "./fleet.js";
import { addInboxCommands } from "./inbox.js";
import { addInitCommand } from "./init.js";
import { manifest } from "../package.js";
import { addPublishCommand } from "./publish.js";
import { addRollbackCommands } from "./rollbacks.js";
import { addRunCommand } from "./run.js";
import { addRunsCommands } from "./runs.js";
import { addServeCommand } from "./serve.js";
import { inert } from "./terminal.js";
import { addTokenCommands } from "./tokens.js";
import { addTypesCommand } from "./types.js";
import { addValidateCommand } from "./validate.js";
import { addWorkerCommand } from "./worker.js";

export function buildProgram(): Command {
  const program = new Command("invoq")
    .description("A durable, queue-backed worker for agent workflows.")
    .option("--redis <url>", "where Redis is (default: REDIS_URL, else that of invoq dev here, else this machine)")
    .option("--namespace <name>", "which namespace to use (default: INVOQ_NAMESPACE, else default)")
    .option("--json", "print one JSON value")
    .version(manifest.version, "--version", "print invoq's version")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      outputError: (text, write) =>
        write(
          `invoq: ${inert(
            text
              .replace(/^error: /, "")
              .trim()
              .replaceAll("\n", " "),
          )}\n`,
        ),
    })
    .exitOverride()
    .addHelpText(
      "after",
      "\nExit codes: 0 done, 1 the run, call or validation failed, 2 bad usage or input, or a refused decision,\n" +
        "3 parked for a person, 4 Redis is out of reach.",
    );

  for (const add of [
    addInitCommand,
    addRunCommand,
    addRunsCommands,
    addApprovalCommands,
    addAgentCommands,
    addRollbackCommands,
    addInboxCommands,
    addEventCommands,
    addAuditCommands,
    addWorkerCommand,
    addDevCommand,
    addServeCommand,
    addTokenCommands,
    addFleetCommands,
    addValidateCommand,
    addPublishCommand,
    addTypesCommand,
  ]) {
    add(program);
  }

  return program;
}
