// A run's changes as server-sent events.
import { streamSSE } from "hono/streaming";
import { z } from "zod";
import { isUnavailable } from "../../errors.js";
import { admit } from "../access.js";
import * as replies from "../replies.js";
import { route } from "../route.js";
import { OWNER_OR_OPERATOR, visibleRun } from "./runs.js";

/** Proxies close a connection that is silent for a minute or so. */
const HEARTBEAT_MS = 10_000;
const END = "end";

const resuming = z.object({
  "last-event-id": z
    .string()
    .regex(/^(\d{0,15}|end)$/, "is not the id of one of this stream's events")
    .optional(),
});

export const streamRoutes = [
  route("GET", "/v1/runs/:id/events", {
    name: "followRun",
    summary:
      "A run's changes as server-sent events: `trace` for each entry, `run` when its status or its items move, and `end`.",
    rights: OWNER_OR_OPERATOR,
    headers: resuming,
    statuses: {
      200: "The stream, which closes after `end`.",
      204: "The caller has had `end`, and should not reconnect.",
    },
    streams: true,
    reply: replies.change,
    async handle({ client, caller, id, headers: { "last-event-id": last }, context }): Promise<Response> {
      const { run_id } = await visibleRun(client, caller, id);
      if (last === END) return context.body(null, 204);
      context.header("X-Accel-Buffering", "no");
      const response = streamSSE(context, async (stream) => {
        const stop = new AbortController();
        stream.onAbort(() => stop.abort());
        // A token that is revoked or expires ends its streams.
        const beat = (): Promise<unknown> =>
          admit(client, { rights: OWNER_OR_OPERATOR }, context.req).then(
            () => stream.write(":\n\n"),
            (error: unknown) => isUnavailable(error) || stop.abort(),
          );
        const heartbeat = setInterval(() => void beat(), HEARTBEAT_MS);
        try {
          for await (const { type, data } of client.runs.follow(run_id, {
            after: last ? Number(last) : undefined,
            signal: stop.signal,
          })) {
            const position = type === "trace" ? String(data.seq) : type === "end" ? END : undefined;
            await stream.writeSSE({ event: type, id: position, data: JSON.stringify(data) });
          }
        } catch {
          // A stream that closes without `end` is opened again, and that request is told the cause.
        } finally {
          clearInterval(heartbeat);
        }
      });
      response.headers.set("Cache-Control", "no-store");
      return response;
    },
  }),
];
