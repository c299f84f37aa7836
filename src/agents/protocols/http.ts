// An agent behind a URL: the request is POSTed, and the status says how it went.
import type { IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../../errors.js";
import type { JsonObject } from "../../util/json.js";
import { signatureHeaders } from "../../util/webhook-signature.js";
import type { ReachBy } from "../entry.js";
import { Stop, type Control, type Endpoints, type Reply, type Send } from "../protocol.js";
import { bounded, parseBody, replyOf } from "./body.js";
import { retryAfterOf } from "../../util/retry-after.js";
import { Exchange } from "./exchange.js";
import { httpBodyOf } from "./http-body.js";

/** After a timeout, how long the connection stays open to learn whether the agent acted after all. */
const LINGER_MS = 60_000;
/** No answer, however wrong, holds a run for longer. */
const LONGEST_RETRY_AFTER_MS = 86_400_000;

export function httpEndpoints(reach: ReachBy<"http">): Endpoints {
  const { entry_point, rollback_endpoint, status_endpoint, health_endpoint } = reach;
  const to =
    (url: string): Send =>
    async (request, control) => {
      try {
        return await replyTo(post(url, reach, request, control), control.signal);
      } catch (error) {
        return { kind: "unreachable", message: messageOf(error) };
      }
    };
  return {
    call: to(entry_point),
    rollBack: rollback_endpoint ? to(rollback_endpoint) : null,
    status: status_endpoint ? to(status_endpoint) : null,
    ...(health_endpoint && { probe: to(health_endpoint) }),
  };
}

function post(
  url: string,
  reach: ReachBy<"http">,
  request: JsonObject,
  { idempotencyKey: key, traceParent }: Control,
): Exchange {
  const body = JSON.stringify(request);
  const headers = {
    ...reach.headers,
    ...traceParent,
    "content-type": "application/json",
    "idempotency-key": JSON.stringify(key),
    ...(reach.signing_secret && signatureHeaders(reach.signing_secret, key, body)),
  };
  return new Exchange(new URL(url), { method: "POST", headers }, body);
}

/** Never rejects. */
function replyTo(exchange: Exchange, signal: AbortSignal): Promise<Reply> {
  const { request, response } = exchange;
  const reply = response.then(read).catch((error: unknown): Reply => ({
    kind: exchange.connected ? "lost" : "unreachable",
    message: messageOf(error),
  }));

  return new Promise((resolve) => {
    const stop = (): void => {
      const reason: unknown = signal.reason;
      if (!exchange.connected || !(reason instanceof Stop && reason.why === "timeout")) return void request.destroy();
      request.socket?.unref();
      const timer = setTimeout(() => request.destroy(), LINGER_MS).unref();
      resolve({ kind: "lost", message: reason.message, late: reply.finally(() => clearTimeout(timer)) });
    };
    signal.addEventListener("abort", stop);
    void reply.then(resolve).finally(() => signal.removeEventListener("abort", stop));
  });
}

async function read(response: IncomingMessage): Promise<Reply> {
  const status = response.statusCode ?? 0;
  const redirect = status >= 300 && status < 400 ? ", and redirects are not followed" : "";
  const failure = status >= 200 && status < 300 ? null : `it answered HTTP ${status}${redirect}`;
  const { bytes, format, charset } = httpBodyOf(response);
  // Whatever a failure declares, its words are worth quoting.
  const readAs = failure === null ? format : "undeclared";
  const reply = await replyOf(failure, async () => parseBody(await buffer(bounded(bytes)), readAs, charset));
  if (reply.kind === "error")
    return { ...reply, retryAfterMs: Math.min(retryAfterOf(response.headers["retry-after"]), LONGEST_RETRY_AFTER_MS) };
  // The result comes later, so this body is at most a receipt.
  return status === 202 ? { kind: "accepted", body: reply.body ?? {}, text: reply.text } : reply;
}
