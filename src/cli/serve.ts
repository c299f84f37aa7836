import { once } from "node:events";
import { InvalidArgumentError, type Command } from "commander";
import type { ServerOptions } from "../server/server.js";
import { define, globalsOf, print } from "./command.js";

export function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Give a port up to 65535, or 0 for any free one.");
}

export function withPort(command: Command): Command {
  return command.option("--port <n>", "the port of the API and the console (default: 7470)", port);
}

export function toldToStop(): Promise<unknown> {
  return Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
}

export function addServeCommand(program: Command): void {
  withPort(
    define(
      program,
      "serve",
      "Serve the HTTP API and the console until SIGINT or SIGTERM.",
      "serve",
      "serve --host 0.0.0.0 --port 8080",
    ),
  )
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)")
    .action(async (options: ServerOptions, command: Command) => {
      const { redis, namespace } = globalsOf(command);
      const told = toldToStop();
      const { startServer } = await import("../server/server.js");
      const server = await startServer({ ...options, redis, namespace });
      print(
        command,
        { url: server.url },
        ({ url }) => `Serving on ${url}\nTo get in: invoq tokens create NAME --rights enqueue,approve,operate`,
      );
      await told;
      await server.close();
    });
}
