import { pino, type Logger } from "pino";
import { z } from "zod";
import { connect, type ClientOptions } from "../client/client.js";
import { listen } from "../util/listen.js";
import { logLevel } from "../util/log-level.js";
import { name, parse } from "../util/options.js";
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
  const log = options.logger ?? pino({ level: logLevel() }, process.stderr);
  const client = connect(options, "http");
  try {
    const http = await listen(createApp(client, log).fetch, { port, host, flags: "--port" });
    return { url: http.url, close: () => http.close(GRACE_MS).then(() => client.close()) };
  } catch (error) {
    await client.close();
    throw error;
  }
}
