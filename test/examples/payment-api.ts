// A payment API with Stripe's rules: a key stores the first reply, a 500 too, and lapses after a day; search lags.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const DAY_MS = 86_400_000;
const failure = (status, message, code?) => [status, { error: { message, code } }];

export class PaymentApi {
  payments = [];
  searchLagMs = 50_000;
  /** What goes wrong with each of the next requests, by path. */
  faults = { payment_intents: [], refunds: [], "payment_intents/search": [] };
  private keys = new Map();
  private server = createServer((request, response) => void this.serve(request, response));

  constructor(private now) {}

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.server.address().port}`;
  }

  close() {
    this.server.close().closeAllConnections();
  }

  /** The payments that have been taken by now. */
  get taken() {
    return this.payments.filter(({ at }) => at <= this.now()).map(({ refunded }) => (refunded ? "refunded" : "paid"));
  }

  /**
   * A fault has `drop` ("request" or "reply"), `refuse` (a status that is not stored), `status` (one that is),
   * `finishesInMs` (when the work is done after all) and `processingMs`.
   */
  private async serve(request, response) {
    const url = new URL(request.url, "http://127.0.0.1");
    const path = url.pathname.replace("/v1/", "");
    const body = await text(request);
    const fault = this.faults[path].shift() ?? {};
    if (fault.drop === "request") return response.destroy();
    const form = new URLSearchParams(body);
    const work = {
      payment_intents: () => this.pay(form, fault),
      refunds: () => this.refund(form, fault),
      "payment_intents/search": () => this.search(url.searchParams.get("query")),
    }[path];
    const key = request.headers["idempotency-key"];
    const [status, json] = fault.refuse ? failure(fault.refuse, "Not now.") : this.once(key, body, work);
    if (fault.drop === "reply") response.destroy();
    else response.writeHead(status).end(JSON.stringify(json));
  }

  private once(key, body, work) {
    const stored = this.keys.get(key);
    if (stored && this.now() - stored.at < DAY_MS)
      return stored.body === body ? stored.reply : failure(400, "The key was used with other parameters.");
    const reply = work();
    if (key) this.keys.set(key, { at: this.now(), body, reply });
    return reply;
  }

  private pay(form, { status, finishesInMs = status ? Infinity : 0, processingMs = 0 }) {
    const at = this.now() + finishesInMs;
    const payment = { id: `pi_${this.payments.length}`, step: form.get("metadata[step]"), at, processingMs };
    this.payments.push(payment);
    return status ? failure(status, status === 402 ? "Declined." : "Oops.") : [200, this.shown(payment)];
  }

  private refund(form, { status }) {
    if (status) return failure(status, "Oops.");
    const payment = this.payments.find(({ id }) => id === form.get("payment_intent"));
    if (payment.refunded) return failure(400, "Refunded already.", "charge_already_refunded");
    payment.refunded = true;
    return [200, {}];
  }

  private search(query) {
    const indexed = this.payments.filter(({ at }) => at + this.searchLagMs <= this.now());
    const found = indexed.filter(({ step }) => query === `metadata["step"]:"${step}"`);
    return [200, { data: found.map((payment) => this.shown(payment)) }];
  }

  private shown({ id, at, processingMs }) {
    return { id, status: this.now() < at + processingMs ? "processing" : "succeeded" };
  }
}
