// Opens an HTTP port, for the API and for a worker's probes.
import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { InvoqError, messageOf } from "../errors.js";
import { within } from "./timing.js";

export interface Listening {
  readonly url: string;
  /** Lets the requests in progress finish, for so long at most. */
  close(graceMs: number): Promise<void>;
}

/** @param flags Those that choose the address, for the advice when it is taken. */
export async function listen(
  fetch: Parameters<typeof getRequestListener>[0],
  { port, host, flags }: { port: number; host: string; flags: string },
): Promise<Listening> {
  // Handlers may share this process, and expect Node's own Request and Response.
  const listener = getRequestListener(fetch, { overrideGlobalObjects: false });
  const http = createServer((request, response) => void listener(request, response));
  try {
    await once(http.listen(port, host), "listening");
  } catch (cause) {
    const message = `cannot listen on port ${port} of ${host} (${messageOf(cause)}); choose another with ${flags}`;
    throw new InvoqError("invalid_input", message, { cause });
  }
  const bound = http.address();
  if (bound === null || typeof bound === "string") throw new Error("a TCP server has no port");
  return {
    url: `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    async close(graceMs) {
      await within(graceMs, once(http.close(), "close"));
      http.closeAllConnections();
    },
  };
}
