// The world that the load acts on. It writes down what really happened, outside Redis and the workers.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { AGENTS, CAPABILITIES, FAILING, MENDABLE } from "./project.js";

export class Ledger {
  url;
  /** The effects that are being carried out now. */
  open = new Set();
  /** While it is set, every call fails. */
  isDown = false;
  private accounts = new Map();
  // Idle connections stay open, or a worker would wake from a pause to a fault that nobody planned.
  private server = createServer({ keepAliveTimeout: 0 }, (request, response) => void this.serve(request, response));

  constructor(
    plan,
    private capabilities = CAPABILITIES,
  ) {
    for (const run of plan) this.add(run);
  }

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.server.address().port}`;
    return this;
  }

  /** Its calls are not answered before its `held` resolves. */
  add(run) {
    this.accounts.set(run.tag, { ...run, entries: [] });
    return this.account(run.tag);
  }

  /** A planned run with its `entries`. The load adds `sentAt`, `runId`, `approvedAt` and `result`. */
  account(tag) {
    return this.accounts.get(tag);
  }

  get all() {
    return [...this.accounts.values()];
  }

  private async serve(request, response) {
    const body = await json(request).catch(() => null);
    if (!body) return;
    const name = decodeURIComponent(request.url.slice(1));
    const [tag, item] = body.input.tag.split("/");
    const { entries, workMs, held } = this.account(tag);
    const what = item ? `${name}/${item}` : name;
    const entry = {
      name,
      what,
      isEffect: AGENTS.includes(name) || Boolean(this.capabilities[name]?.mutation),
      undoes: /^undo (.*)/.exec(what)?.[1],
      because: body.error?.code ?? body.error?.error_code,
      // An agent must refuse a call that its rollback has overtaken.
      refused: AGENTS.includes(name) && entries.some(({ undoes }) => undoes === what),
      key: body.key,
      pid: body.pid ?? Number(request.headers["x-pid"]),
      at: Date.now(),
      answeredAt: Infinity,
    };
    entries.push(entry);
    if (entry.isEffect) this.open.add(entry);
    await Promise.all([sleep(workMs), held]);
    this.open.delete(entry);
    entry.answeredAt = Date.now();
    const { isMended, brokenItem } = this.account(tag);
    const isBroken = item !== undefined && (item === brokenItem || (name === MENDABLE && item === "2" && !isMended));
    entry.failed = entry.refused || isBroken || FAILING.includes(name) || this.isDown;
    response.writeHead(entry.failed ? 500 : 200).end(JSON.stringify(entry.failed ? { error: `${name} failed` } : {}));
  }
}
