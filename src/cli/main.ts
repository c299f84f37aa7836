#!/usr/bin/env node
import { CommanderError } from "commander";
import { InvoqError, messageOf } from "../errors.js";
import { within } from "../util/timing.js";
import { flushSpans } from "../util/tracing.js";
import { EXIT, exitCodeOf } from "./exit.js";
import { buildProgram } from "./program.js";
import { complain } from "./terminal.js";

const FLUSH_MS = 3000;

const program = buildProgram();

function stopWriting({ code, message }: NodeJS.ErrnoException): never {
  // A reader such as `head` may close the pipe early.
  if (code === "EPIPE") process.exit();
  console.error(`invoq: the output is incomplete (${message}); send it somewhere else`);
  process.exit(EXIT.failed);
}
process.stdout.on("error", stopWriting);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  else {
    const message = messageOf(error);
    const code = error instanceof InvoqError ? error.code : "internal";
    const lines = code === "invalid_catalog" ? message.split("\n") : [message];
    for (const line of lines) complain(line);
    if (program.opts().json) console.log(JSON.stringify({ error: { code, message } }));
    process.exitCode = exitCodeOf(error);
  }
}
await within(
  FLUSH_MS,
  flushSpans().catch(() => undefined),
);
// Users' handlers may have left timers or sockets open.
process.stdout.write("", (error) => (error ? stopWriting(error) : process.stderr.write("", () => process.exit())));
