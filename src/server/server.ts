import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { pino, type Logger } from "pino";
import { z } from "zod";
import { Client, type ClientOptions } from "../client/client.js";
import { InvoqError, messageOf } from "../errors.js";
import { name, parse } from "../options.js";
import { urlOf } from "../server-url.js";
import { within } from "../timing.js";
import { createApp } from "./app.js";

export interface ServerOptions extends ClientOptions {
  /** Default: 7470. With 0, any free one. */
  port?: number | undefined;
  /** Default: `127.0.0.1`. */
  host?: string | undefined;
  /** Default: JSON lines on stderr, at the level in `LOG_LEVEL`. */
  logger?: Logger | undefined;
}

export interface Server {
  readonly url: string;
  /** Lets the requests in progress finish, for a few seconds at most. */
  close(): Promise<void>;
}

const GRACE_MS = 3000;
// An empty host would mean every interface.
const settings = z.object({ port: z.int().min(0).max(65_535).default(7470), host: name.default("127.0.0.1") });

/** Starts whether or not Redis answers: until it does, requests get a 503. */
export async function startServer(options: ServerOptions = {}): Promise<Server> {
  const { port, host } = parse(settings, options);
  const log = options.logger ?? pino({ level: process.env.LOG_LEVEL ?? "info" }, process.stderr);
  const client = new Client(options, "http");
  // Handlers may share this process, and expect Node's own Request and Response.
  const listener = getRequestListener(createApp(client, log).fetch, { overrideGlobalObjects: false });
  const http = createServer((request, response) => void listener(request, response));
  try {
    await once(http.listen(port, host), "listening");
  } catch (cause) {
    await client.close();
    const message = `cannot listen on port ${port} of ${host} (${messageOf(cause)}); choose another with --port`;
    throw new InvoqError("invalid_input", message, { cause });
  }
  return {
    url: urlOf(http),
    async close() {
      await within(GRACE_MS, once(http.close(), "close"));
      http.closeAllConnections();
      await client.close();
    },
  };
}
