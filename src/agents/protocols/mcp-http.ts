// MCP over streamable HTTP.
import {
  isJSONRPCRequest,
  StreamableHTTPClientTransport,
  type JSONRPCMessage,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { messageOf } from "../../errors.js";
import { within } from "../../util/timing.js";
import { UnusableReply } from "./body.js";
import { Exchange } from "./exchange.js";
import { httpBodyOf, type HttpBody } from "./http-body.js";
import { vetted, type Link } from "./mcp-link.js";

/** How long a server of the older era has to end its session. */
const FAREWELL_MS = 1000;
const WITHOUT_BODY = new Set([204, 205, 304]);

export class NeverConnected extends Error {}

export class HttpLink implements Link {
  readonly transport: WatchfulTransport;
  readonly signal: AbortSignal;
  private readonly broken = new AbortController();

  constructor(url: string, headers: Record<string, string> | undefined, stop: AbortSignal) {
    this.signal = AbortSignal.any([stop, this.broken.signal]);
    this.transport = new WatchfulTransport(new URL(url), {
      // To follow a redirect is to send the call again.
      requestInit: { headers, redirect: "manual" },
      fetch: (address, init) => this.fetch(new URL(address), init),
    });
    this.transport.onCallStreamEnd = () => this.broken.abort(new Error("its stream ended"));
  }

  async close(): Promise<void> {
    const farewell = this.transport.terminateSession().catch(() => undefined);
    await within(FAREWELL_MS, farewell);
    await this.transport.close();
  }

  /** The global `fetch` gives up after five minutes, and cannot tell whether a request left. */
  private async fetch(url: URL, { method, headers, body, signal }: RequestInit = {}): Promise<Response> {
    const options = { method, headers: Object.fromEntries(new Headers(headers)), signal: signal ?? undefined };
    const exchange = new Exchange(url, options, typeof body === "string" ? body : undefined);
    const response = await exchange.response.catch((error: unknown) => {
      throw exchange.connected ? error : new NeverConnected(messageOf(error));
    });
    const status = response.statusCode ?? 0;
    const pairs = Object.entries(response.headers).map(([name, value]): [string, string] => [name, String(value)]);
    return new Response(WITHOUT_BODY.has(status) ? null : this.read(httpBodyOf(response)), { status, headers: pairs });
  }

  private async *read({ bytes, charset }: HttpBody): AsyncGenerator<Buffer> {
    try {
      yield* vetted(bytes, charset);
    } catch (error) {
      if (error instanceof UnusableReply) this.broken.abort(error);
      throw error;
    }
  }
}

/** The SDK would wait for ever on a tool call whose stream ends without the answer. */
class WatchfulTransport extends StreamableHTTPClientTransport {
  onCallStreamEnd?: () => void;

  override send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    const isCall = isJSONRPCRequest(message) && message.method === "tools/call";
    return super.send(message, isCall ? { ...options, onRequestStreamEnd: this.onCallStreamEnd } : options);
  }
}
