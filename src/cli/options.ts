// Flags that several commands share.
import { InvalidArgumentError, type Command } from "commander";
import { count } from "./command.js";

export function pagingFlags(command: Command): void {
  command
    .option("--limit <n>", "at most this many (default: 100)", count)
    .option("--after <id>", "continue after this one");
}

export function projectFlags(command: Command): void {
  command
    .option("--handlers <file>", "the handlers module (default: workers/handlers.ts)")
    .option(
      "--registry <file>",
      "the agents (default: registry.yaml in the catalog, else .agent/agents/registry.yaml)",
    );
}

export function catalogFlags(command: Command): void {
  projectFlags(command.option("--catalog <path>", "a folder of workflow files, or one file (default: catalog)"));
}

export function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Give a port up to 65535, or 0 for any free one.");
}

export function portFlag(command: Command): void {
  command.option("--port <n>", "the port of the API and the console (default: 7470)", port);
}
