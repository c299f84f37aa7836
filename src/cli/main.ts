#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { InvoqError, messageOf } from "../errors.js";
import { addAgentCommands } from "./agent.js";
import { addApprovalCommands } from "./approvals.js";
import { addAuditCommands } from "./audit.js";
import { addDevCommand } from "./dev.js";
import { addEventCommands } from "./events.js";
import { EXIT, exitCodeOf } from "./exit.js";
import { addFleetCommands } from "./fleet.js";
import { addInboxCommands } from "./inbox.js";
import { addRollbackCommands } from "./rollbacks.js";
import { addRunCommand } from "./run.js";
import { addRunsCommands } from "./runs.js";
import { addServeCommand } from "./serve.js";
import { inert } from "./terminal.js";
import { addTokenCommands } from "./tokens.js";
import { addValidateCommands } from "./validate.js";
import { addWorkerCommand } from "./worker.js";

const program = new Command("invoq")
  .description("A durable, queue-backed worker for agent workflows.")
  .option("--redis <url>", "where Redis is (default: REDIS_URL, else this machine)")
  .option("--namespace <name>", "which namespace to use (default: INVOQ_NAMESPACE, else default)")
  .option("--json", "print one JSON value")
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
  addValidateCommands,
]) {
  add(program);
}

// A reader such as `head` may close the pipe early.
process.stdout.on("error", () => process.exit());

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  else {
    const message = messageOf(error);
    const code = error instanceof InvoqError ? error.code : "internal";
    const lines = code === "invalid_catalog" ? message.split("\n") : [message];
    for (const line of lines) console.error(`invoq: ${inert(line)}`);
    if (program.opts().json) console.log(JSON.stringify({ error: { code, message } }));
    process.exitCode = exitCodeOf(error);
  }
}
// Users' handlers may have left timers or sockets open.
process.stdout.write("", () => process.stderr.write("", () => process.exit()));
