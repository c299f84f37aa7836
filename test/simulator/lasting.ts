// What lasts beside the orders: accounts that receive messages and continue as new, a schedule, and a debounced sync.
import { z } from "zod";
import { defineWorkflow } from "../../src/index.js";

const ACCOUNTS = 6;
const SENDERS = ["a", "b"];
const tags = { lasting: "yes" };

/** @param isPatched A bad deploy takes the patch back. */
export function lastingWorkflows(isPatched) {
  const account = defineWorkflow({
    id: "account",
    concurrency: { limit: 1, key: "${lock}" },
    input: z.object({ name: z.string(), lock: z.int(), got: z.array(z.string()).default([]) }),
    async run({ name, lock, got }, flow) {
      do {
        const waits = [() => flow.receive(["entry", "close"], { timeout: "900ms" }), () => flow.sleep("700ms")];
        const message = await (flow.random() < 0.5 ? waits[0]() : flow.race(waits));
        if (message?.type === "close") return flow.step("note", { what: `${name} closes`, lock, got });
        if (!message) continue;
        if (isPatched && flow.patched("pause")) await flow.sleep("1ms");
        await flow.step("note", { what: `${name} ${message.data}`, lock });
        got = [...got, message.data];
      } while (flow.random() < 0.6);
      return flow.continueAsNew({ name, lock, got });
    },
  });
  const noting = (id) => defineWorkflow({ id, run: (input, flow) => flow.step("note", { what: id, ...input }) });
  return [account, noting("tick"), noting("sync")];
}

export function noteCapability(ledger, process) {
  return {
    id: "note",
    async run(input, { idempotencyKey, runId }) {
      await process.travel();
      ledger.lasting.note(input, idempotencyKey, runId);
      await process.travel();
    },
    compensate: ({ input }) => ledger.violate(null, `${input.what} was undone`),
    async reconcile(_, { idempotencyKey }) {
      await process.travel();
      return { outcome: ledger.lasting.keys.has(idempotencyKey) ? "happened" : "not_happened" };
    },
  };
}

export class Lasting {
  /** Those of the notes that have been made. */
  keys = new Set();
  private readonly notes = new Set();
  /** By account: what has been sent to it, until it has closed. By lock: the account that is inside. */
  private readonly sent = new Map();
  private readonly holders = new Map();
  private readonly syncs = { asked: 0, latest: -1 };

  constructor(private readonly ledger) {}

  note({ what, lock, got, n }, key, runId) {
    const { ledger, holders, notes } = this;
    if (this.keys.has(key)) return;
    this.keys.add(key);
    ledger.note(null, `${what} (${key})`);
    if (what === "sync") this.syncs.latest = Math.max(this.syncs.latest, n);
    const once = lock === undefined ? runId : what;
    if (notes.has(once)) ledger.violate(null, `${what} acted twice`);
    notes.add(once);
    if (lock === undefined) return;

    const [name] = what.split(" ");
    if ((holders.get(lock) ?? name) !== name) ledger.violate(null, `${name} entered beside ${holders.get(lock)}`);
    holders.set(lock, name);
    if (!got) return;
    const bySender = (entries) =>
      SENDERS.map((sender) => entries.filter((entry) => entry.startsWith(sender))).join(" ");
    if (bySender(got) !== bySender(this.sent.get(name))) ledger.violate(null, `${name} has received ${got}`);
    holders.delete(lock);
    this.sent.delete(name);
  }

  /** @param act Is `People`'s `do`, for no order. */
  async play(act, random, withinMs) {
    const account = async (number) => {
      const name = `account${number}`;
      const send = (type, data) =>
        act(`send ${name} ${data}`, withinMs / 10, (client) => {
          const message = { type, data, id: data };
          return client.invoke("account", { name, lock: number % 4 }, { id: name, tags, message });
        });
      const entries = SENDERS.map((sender) => Array.from({ length: random.between(1, 12) }, (_, n) => sender + n));
      this.sent.set(name, entries.flat());
      const sendAll = async (own) => {
        for (const entry of own) await send("entry", entry);
      };
      await Promise.all(entries.map(sendAll));
      await send("close", "close");
    };
    const schedule = async () => {
      const terms = {
        id: "ticks",
        workflow: "tick",
        every: "900ms",
        overlap: random.pick(["skip", "buffer_one", "allow_all"]),
        tags,
      };
      for (const verb of ["set", "set", "pause", "resume", "delete"])
        await act(`${verb} the schedule`, withinMs / 3, ({ schedules }) =>
          schedules[verb](verb === "set" ? terms : terms.id),
        );
    };
    const sync = async () => {
      const debounce = { key: "k", period: "500ms", maxWait: "2s" };
      for (; this.syncs.asked < 20; this.syncs.asked++)
        await act("sync", 800, (client) => client.invoke("sync", { n: this.syncs.asked }, { debounce, tags }));
    };
    await Promise.all([...Array.from({ length: ACCOUNTS }, (_, number) => account(number)), schedule(), sync()]);
  }

  /** True if the notice is about one of these runs. Nothing here should need a person. */
  hear({ type, id, status, message, workflow, run_id }, itsTags) {
    if (!itsTags?.lasting) return false;
    if (type === "inbox" && !/is suspended|is waiting/.test(message.message))
      this.ledger.violate(null, message.message);
    if (type === "run.ended" && status !== "completed") this.ledger.violate(null, `${run_id} has ended ${status}`);
    if (type !== "run.ended" || workflow !== "tick") return true;
    if (this.notes.has(id)) this.ledger.violate(null, `${id} has started two runs`);
    this.notes.add(id);
    return true;
  }

  conclude() {
    const { ledger, sent, syncs } = this;
    if (sent.size > 0) ledger.violate(null, `${[...sent.keys()]} never closed`);
    if (syncs.latest !== syncs.asked - 1) ledger.violate(null, `the last sync had input ${syncs.latest}`);
  }
}
