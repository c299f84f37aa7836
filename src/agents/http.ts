import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { messageOf } from "../errors.js";
import type { JsonObject } from "../language/json.js";
import { parseBody, readBounded, UnusableReply } from "./body.js";
import { Stop, type Control, type Endpoints, type Reply } from "./protocol.js";
import type { HttpEntry } from "./registry.js";

/** After a timeout, how long the connection stays open to learn whether the agent acted after all. */
const LINGER_MS = 60_000;

export function httpEndpoints({ entry_point, rollback_endpoint, health_endpoint, headers }: HttpEntry): Endpoints {
  const to = (url: string) => (request: JsonObject, control: Control) => post(new URL(url), headers, request, control);
  return {
    call: to(entry_point),
    rollBack: rollback_endpoint ? to(rollback_endpoint) : null,
    ...(health_endpoint && { probe: to(health_endpoint) }),
  };
}

function post(
  url: URL,
  headers: Record<string, string>,
  body: JsonObject,
  { signal, idempotencyKey }: Control,
): Promise<Reply> {
  const secure = url.protocol === "https:";
  const payload = JSON.stringify(body);
  // A connection of its own: on a pooled one, a stale socket looks the same as an agent that acted and hung up.
  const request = (secure ? httpsRequest : httpRequest)(url, {
    method: "POST",
    agent: false,
    headers: { ...headers, "content-type": "application/json", "idempotency-key": JSON.stringify(idempotencyKey) },
  });
  let connected = false;
  request.on("socket", (socket) => socket.once(secure ? "secureConnect" : "connect", () => (connected = true)));

  const reply = new Promise<Reply>((resolve) => {
    const broke = (error: unknown): void => {
      const kind = error instanceof UnusableReply ? "error" : connected ? "lost" : "unreachable";
      resolve({ kind, message: messageOf(error) });
    };
    request.on("error", broke).on("response", (response) => {
      readBounded(response)
        .then((bytes) => resolve(replyOf(response.statusCode ?? 0, bytes)))
        .catch(broke);
    });
    request.end(payload);
  });

  return new Promise((resolve) => {
    const stop = (): void => {
      const reason: unknown = signal.reason;
      if (!connected || !(reason instanceof Stop && reason.why === "timeout")) return void request.destroy();
      request.socket?.unref();
      const timer = setTimeout(() => request.destroy(), LINGER_MS).unref();
      resolve({ kind: "lost", message: reason.message, late: reply.finally(() => clearTimeout(timer)) });
    };
    if (signal.aborted) stop();
    signal.addEventListener("abort", stop);
    void reply.then(resolve).finally(() => signal.removeEventListener("abort", stop));
  });
}

function replyOf(status: number, bytes: Buffer): Reply {
  const body = parseBody(bytes);
  if (status >= 200 && status < 300) return { kind: status === 202 ? "accepted" : "ok", body };
  const redirect = status >= 300 && status < 400 ? ", and redirects are not followed" : "";
  return { kind: "error", message: `it answered HTTP ${status}${redirect}`, body };
}
