// The worker's own HTTP port, for probes and Prometheus. Loaded only when a port is asked for.
import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { InvoqError, messageOf } from "../errors.js";
import { urlOf } from "../server-url.js";
import { within } from "../timing.js";
import { CONTENT_TYPE, Metrics } from "./metrics.js";
import type { Settings } from "./settings.js";
import type { Station } from "./station.js";

const PING_TIMEOUT_MS = 2000;

export interface Health {
  url: string;
  close(): Promise<void>;
}

export async function serveHealth(station: Station, port: number, { healthHost, queues }: Settings): Promise<Health> {
  const metrics = new Metrics(station, queues);
  station.observe = metrics.observe;
  const app = new Hono()
    // Not tied to Redis: a restart would cure no outage, and would lose the results that wait to be stored.
    .get("/livez", (context) => context.text("alive\n"))
    .get("/readyz", async (context) => {
      const why = await whyNotReady(station);
      return context.text(`${why ?? "ready"}\n`, why ? 503 : 200);
    })
    .get("/metrics", async (context) => context.body(await metrics.render(), 200, { "Content-Type": CONTENT_TYPE }));

  // Handlers share this process, and expect Node's own Request and Response.
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const http = createServer((request, response) => void listener(request, response));
  try {
    await once(http.listen(port, healthHost), "listening");
  } catch (cause) {
    const fix = "choose another with --health-port or --health-host";
    const message = `cannot listen on port ${port} of ${healthHost} (${messageOf(cause)}); ${fix}`;
    throw new InvoqError("invalid_input", message, { cause });
  }
  return {
    url: urlOf(http),
    async close() {
      const closed = once(http.close(), "close");
      http.closeAllConnections();
      await closed;
    },
  };
}

async function whyNotReady({ phase, store: { connection } }: Station): Promise<string | null> {
  if (phase !== "working") return phase;
  const ping = (): Promise<unknown> => connection.use((redis) => redis.ping()).catch(() => null);
  return connection.isReady && (await within(PING_TIMEOUT_MS, ping())) ? null : "Redis does not answer";
}
