// What all commands share: the global options, a client that is closed afterwards, and the two kinds of output.
import { readFileSync } from "node:fs";
import { InvalidArgumentError, type Command } from "commander";
import { connect, type Client, type ClientOptions } from "../client/client.js";
import { InvoqError, messageOf } from "../errors.js";
import { parseDuration } from "../util/duration.js";
import { decodeText, parseExactly } from "../util/text.js";
import { runningDev } from "./dev/folder.js";
import { inertJson } from "./terminal.js";

/** The options that every command takes. A process runs one command, and they are set before it starts. */
export const globals: { redis?: string; namespace?: string; json?: boolean } = {};

/** A command that is told of no Redis uses that of `invoq dev`, while that runs in this folder. */
export function connection(): ClientOptions {
  const { redis, namespace } = globals;
  const dev = redis === undefined && !process.env.REDIS_URL ? runningDev() : undefined;
  if (!dev?.redis) return { redis, namespace };
  return { redis: dev.redis, namespace: namespace ?? (process.env.INVOQ_NAMESPACE || dev.namespace) };
}

export function define(parent: Command, usage: string, description: string, ...examples: string[]): Command {
  const help = examples.map((example) => `  invoq ${example}`).join("\n");
  return parent.command(usage).description(description).addHelpText("after", `\nExamples:\n${help}`);
}

export function withPaging(command: Command): Command {
  return command
    .option("--limit <n>", "at most this many (default: 100)", count)
    .option("--after <id>", "continue after this one");
}

export function print<Value>(value: Value, render: (value: Value) => string): void {
  console.log(globals.json ? inertJson(value, 2) : render(value));
}

export async function withClient(use: (client: Client) => Promise<void>): Promise<void> {
  const client = connect(connection(), "cli");
  try {
    await use(client);
  } finally {
    await client.close();
  }
}

/** Most commands are one call to the client, and a way to show what it returned. */
export function answer<Value>(
  call: (client: Client) => Promise<Value>,
  render: (value: Value) => string,
): Promise<void> {
  return withClient(async (client) => print(await call(client), render));
}

export function count(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number above zero.");
  return Number(text);
}

/** On the command line, and only there, a bare number is seconds. */
export function duration(text: string): string {
  const spelt = /^\d+(\.\d+)?$/.test(text) ? `${Math.round(Number(text) * 1000)}ms` : text;
  if (parseDuration(spelt) === null)
    throw new InvalidArgumentError("Give seconds, or a duration such as 500ms, 30s, 5m or 7d.");
  return spelt;
}

/** For how long something is kept. Whoever writes 7 there means days, and seconds would lose data. */
export function durationWithUnit(text: string): string {
  if (parseDuration(text) === null) throw new InvalidArgumentError("Give a duration with its unit, such as 12h or 7d.");
  return text;
}

export function list(text: string): string[] {
  return text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

/** JSON itself, `@FILE`, or `-` for standard input. */
export function readJson(flag: string, source = "{}"): unknown {
  const fromFile = source === "-" || source.startsWith("@");
  try {
    const text = fromFile ? decodeText(readFileSync(source === "-" ? 0 : source.slice(1))) : source;
    return parseExactly(text);
  } catch (error) {
    const fix =
      error instanceof SyntaxError
        ? `write JSON such as '{"order": "A-1"}', @FILE, or - for standard input`
        : "check it";
    throw new InvoqError(
      "invalid_input",
      `${flag} ${fromFile ? `${source} ` : ""}cannot be read (${messageOf(error)}); ${fix}`,
    );
  }
}
