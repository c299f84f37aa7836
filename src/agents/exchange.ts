// One HTTP request, and whether it can have reached the other side. It follows no redirect and has no time limit.
import { request as httpRequest, type ClientRequest, type IncomingMessage, type RequestOptions } from "node:http";
import { request as httpsRequest } from "node:https";

export class Exchange {
  connected = false;
  readonly request: ClientRequest;
  readonly response: Promise<IncomingMessage>;

  constructor(url: URL, options: RequestOptions, body: string | undefined) {
    const secure = url.protocol === "https:";
    // A connection of its own: on a pooled one, a stale socket looks the same as an agent that acted and hung up.
    this.request = (secure ? httpsRequest : httpRequest)(url, { ...options, agent: false });
    this.request.on("socket", (socket) =>
      socket.once(secure ? "secureConnect" : "connect", () => (this.connected = true)),
    );
    this.response = new Promise((resolve, reject) => this.request.on("response", resolve).on("error", reject));
    this.request.end(body);
  }
}
