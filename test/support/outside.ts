// The world that workflows act on: an HTTP server outside Redis and the workers, which keeps its own ledger.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { until } from "./until.js";

export class Outside {
  /** Every request, in the order it arrived. */
  requests = [];
  url;
  beforeEach = async () => {};
  private behaviours = new Map();
  private server = createServer((request, response) => void this.serve(request, response));

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.server.address().port}`;
    return this;
  }

  private async serve(request, response) {
    const name = decodeURIComponent(request.url.slice(1));
    const raw = await text(request).catch(() => "");
    const seen = { name, ...JSON.parse(raw || "{}"), raw, headers: request.headers, response, hungUp: false };
    response.on("close", () => (seen.hungUp = !response.writableEnded));
    this.requests.push(seen);
    await this.beforeEach();
    const reply = (status, json) => response.headersSent || response.writeHead(status).end(JSON.stringify(json));
    try {
      reply(200, (await this.behaviours.get(name)?.(seen)) ?? {});
    } catch (error) {
      reply(500, { error: error.message, ...error });
    }
  }

  /** What a capability or an agent does. Without one, it answers `{}`. */
  on(name, behaviour) {
    this.behaviours.set(name, typeof behaviour === "function" ? behaviour : () => behaviour);
  }

  fail(name, message = `${name} is down`, members = {}) {
    this.on(name, () => Promise.reject(Object.assign(new Error(message), members)));
  }

  /** Keeps every request open until the returned function is called with the answer. */
  hold(name) {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    this.on(name, () => released);
    return release;
  }

  get log() {
    return this.requests.map(({ name }) => name);
  }

  all(name) {
    return this.requests.filter((request) => request.name === name);
  }

  /** The nth request for this name, once it has arrived. */
  arrival(name, nth = 1) {
    return until(() => this.all(name)[nth - 1], `request ${nth} for ${name}`);
  }

  close() {
    this.server.closeAllConnections();
    this.server.close();
  }
}
