import { once } from "node:events";
import type { Command } from "commander";
import type { ServerOptions } from "../../server/server.js";
import { define, globalsOf, print } from "../command.js";
import { withPort } from "../options.js";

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
      const { startServer } = await import("../../server/server.js");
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
