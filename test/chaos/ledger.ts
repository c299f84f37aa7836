// The world that the load acts on. It writes down what really happened, outside Redis and the workers.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { AGENTS, CAPABILITIES, FAILING, GATED, MENDABLE } from "./project.js";

export class Ledger {
  url;
  /** The effects that are on their way or being carried out. */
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
    this.accounts.set(run.tag, { ...run, entries: [], asks: [], approvedAt: {} });
    return this.account(run.tag);
  }

  /** A planned run with its `entries`, and the `asks` about them. The load adds `sentAt`, `runId`, `approvedAt` and `result`. */
  account(tag) {
    return this.accounts.get(tag);
  }

  get all() {
    return [...this.accounts.values()];
  }

  /** Holds up the requests of these workers that are on their way, as a congested network would. */
  delay(pids, ms) {
    for (const entry of this.open) if (pids.includes(entry.pid)) entry.delayMs = ms;
  }

  private async serve(request, response) {
    const body = await json(request).catch(() => null);
    if (!body) return;
    const name = decodeURIComponent(request.url.slice(1));
    const [tag, item] = body.input.tag.split("/");
    const account = this.account(tag);
    const what = item ? `${name}/${item}` : name;
    const call = { name, what, key: body.key ?? body.call_id, pid: body.pid ?? Number(request.headers["x-pid"]) };
    const reply = name.startsWith("status ") ? this.tell(account, call) : await this.act(account, call, body, item);
    response.writeHead(reply.error ? 500 : 200).end(JSON.stringify(reply));
  }

  /** It knows only what has arrived, and cannot say how that will end. */
  private tell({ entries, asks }, { what, key }) {
    if (this.isDown) return { error: "status failed" };
    const first = entries.find((entry) => entry.isEffect && entry.key === key);
    const outcome = !first ? "not_happened" : first.reply ? "happened" : "unknown";
    asks.push({ what: what.replace("status ", ""), key, outcome, at: Date.now() });
    return { outcome, ...(first?.reply && { output: first.reply }) };
  }

  /** Every call is written down, even one with a key that it knows. Only the judge may excuse that. */
  private async act(account, call, body, item) {
    const { entries, travelMs, workMs, held } = account;
    const { name, what, key } = call;
    const entry = {
      ...call,
      isEffect: AGENTS.includes(name) || Boolean(this.capabilities[name]?.mutation),
      isGated: name === GATED || body.input.isGated,
      undoes: /^undo (.*)/.exec(what)?.[1],
      because: body.error?.code ?? body.error?.error_code,
      sentAt: Date.now(),
      answeredAt: Infinity,
    };
    if (entry.isEffect) this.open.add(entry);
    if (travelMs) await sleep(travelMs);
    if (entry.delayMs) await sleep(entry.delayMs);
    entry.at = Date.now();
    const first = entries.find((other) => other.isEffect && other.key === key) ?? entry;
    // An agent must refuse a call that its rollback has overtaken.
    entry.refused = first === entry && AGENTS.includes(name) && entries.some(({ undoes }) => undoes === what);
    entries.push(entry);
    await Promise.all([sleep(workMs), held]);
    this.open.delete(entry);
    entry.answeredAt = Date.now();
    const { isMended, brokenItem, losesAnswers } = account;
    const isBroken = item !== undefined && (item === brokenItem || (name === MENDABLE && item === "2" && !isMended));
    entry.failed = entry.refused || isBroken || FAILING.includes(name) || (this.isDown && !losesAnswers);
    // One key gets one receipt, so that invoq can tell a repeated request from a second effect.
    entry.reply = entry.failed ? { error: `${name} failed` } : { receipt: entries.indexOf(first) };
    return this.isDown ? { error: `${name} failed` } : entry.reply;
  }
}
