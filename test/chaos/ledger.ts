// The world that the load acts on. It writes down what really happened, outside Redis and the workers.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { AGENTS, CAPABILITIES, FAILING } from "./project.js";

export class Ledger {
  url;
  /** The effects that are being carried out now. */
  open = new Set();
  private accounts;
  // Idle connections stay open, or a worker would wake from a pause to a fault that nobody planned.
  private server = createServer({ keepAliveTimeout: 0 }, (request, response) => void this.serve(request, response));

  constructor(plan) {
    this.accounts = new Map(plan.map((run) => [run.tag, { ...run, entries: [] }]));
  }

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.server.address().port}`;
    return this;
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
    const { entries, workMs } = this.account(tag);
    const what = item ? `${name}/${item}` : name;
    const entry = {
      name,
      what,
      isEffect: AGENTS.includes(name) || Boolean(CAPABILITIES[name]?.mutation),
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
    await sleep(workMs);
    this.open.delete(entry);
    entry.answeredAt = Date.now();
    const fails = entry.refused || FAILING.includes(name);
    response.writeHead(fails ? 500 : 200).end(JSON.stringify(fails ? { error: `${name} failed` } : {}));
  }
}
