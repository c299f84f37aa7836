// The worker's own HTTP port, for probes and Prometheus. Loaded only when a port is asked for.
import { Hono } from "hono";
import { listen, type Listening } from "../../util/listen.js";
import { within } from "../../util/timing.js";
import type { WorkerContext } from "../context.js";
import type { Settings } from "../settings.js";
import { CONTENT_TYPE, Metrics } from "./metrics.js";

const PING_TIMEOUT_MS = 2000;

export async function serveHealth(
  worker: WorkerContext,
  port: number,
  { healthHost, queues }: Settings,
): Promise<Listening> {
  const metrics = new Metrics(worker, queues);
  worker.observe = metrics.observe;
  worker.observeTokens = metrics.observeTokens;
  worker.observeTakeover = metrics.observeTakeover;
  const app = new Hono()
    // Not tied to Redis: a restart would cure no outage, and would lose the results that wait to be stored.
    .get("/livez", (context) => context.text("alive\n"))
    .get("/readyz", async (context) => {
      const why = await whyNotReady(worker);
      return context.text(`${why ?? "ready"}\n`, why ? 503 : 200);
    })
    .get("/metrics", async (context) => context.body(await metrics.render(), 200, { "Content-Type": CONTENT_TYPE }));

  return listen(app.fetch, { port, host: healthHost, flags: "--health-port or --health-host" });
}

async function whyNotReady({ phase, store }: WorkerContext): Promise<string | null> {
  if (phase !== "working") return phase;
  const ping = (): Promise<unknown> => store.now().catch(() => null);
  return store.isConnected() && (await within(PING_TIMEOUT_MS, ping())) ? null : "Redis does not answer";
}
