import { z } from "zod";
import { allOn, idsOn, readRow } from "../operations/runs/lists.js";
import { update } from "../operations/runs/update.js";
import { look } from "../operations/runs/view.js";
import type { InboxEntry, InboxMessage } from "../run/documents/notices.js";
import { parseId } from "../run/ids.js";
import { acknowledge, messages } from "../run/inbox.js";
import type { RunStore } from "../store/run-store.js";
import { optionsOf, parse } from "../util/options.js";
import { belongingTo, Bulk, ofWorkflow, type BulkResult, type OfWorkflow } from "./bulk.js";
import { resolveWithin, type Numbered } from "./resolve.js";
import { acting, paging, type Acting, type Paging } from "./shapes.js";

export interface InboxFilter extends Paging {
  /** Adds the acknowledged, and lists every message apart. */
  all?: boolean | undefined;
  /** The id of an entry: lists the open alerts that it counts. */
  of?: string | undefined;
}

const MESSAGE: Numbered = {
  noun: "message",
  list: "inbox list",
  kinds: ["msg", "msgs"],
  numbers: "messages",
};
const BATCH = 100;
const filter = optionsOf({ ...paging, all: z.boolean().default(false), of: z.string().optional() });

function alone(message: InboxMessage): InboxEntry {
  return { ...message, count: 1, run_ids: [message.run_id] };
}

/** `msgs_…` stands for the alert `msg_…` and the earlier open ones of its cause. So it never covers one that nobody has seen. */
function isGroup(id: string): boolean {
  return id.startsWith("msgs_");
}

export class Inbox {
  /** @internal */
  constructor(private readonly store: RunStore) {}

  /** What nobody has acknowledged, newest first. Alerts of one cause are one entry. */
  async list(options: InboxFilter = {}): Promise<InboxEntry[]> {
    const { all, of, limit, after } = parse(filter, options);
    const { store } = this;
    const { keys } = store;
    const ofOne = of === undefined ? undefined : await this.find(of);
    if (ofOne && ofOne.cause === undefined) return after ? [] : [alone(ofOne)];
    const key = ofOne?.cause ? keys.alerts(ofOne.cause) : keys.inbox(all ? "all" : "open");
    const last = after ? await this.find(after) : undefined;
    const isAtCause = last?.cause && (await store.score(key, last.cause)) !== null;
    const page = { limit, after: isAtCause ? last.cause : last?.id };
    const members = await idsOn(store, { key, wider: keys.inbox("all"), newestFirst: true }, page);
    return (await Promise.all(members.map((member) => this.entryOf(member)))).flat();
  }

  /** @internal The open critical alerts, newest first. It reads one of each cause, however long the inbox is. */
  async critical(): Promise<InboxEntry[]> {
    const causes = (await allOn(this.store, this.store.keys.inbox("open"))).filter((member) => !parseId(member));
    const entries = (await Promise.all(causes.map((cause) => this.entryOf(cause)))).flat();
    return entries.filter(({ severity }) => severity === "critical").reverse();
  }

  /** Acknowledges a message, or all that an entry counts. */
  async ack(id: string, options: Acting = {}): Promise<InboxEntry> {
    const { as } = parse(acting, options);
    const { id: newest, cause } = await this.find(id);
    const others = [];
    if (isGroup(id) && cause !== undefined) {
      const { keys } = this.store;
      const index = { key: keys.alerts(cause), wider: keys.inbox("all"), newestFirst: true };
      for (let ids; (ids = await idsOn(this.store, index, { limit: BATCH, after: newest })).length > 0;) {
        others.push(...(await Promise.all(ids.map((other) => this.acknowledge(other, as)))));
      }
    }
    const message = await this.acknowledge(newest, as);
    const run_ids = [...new Set([message, ...others].slice(0, BATCH).map(({ run_id }) => run_id))];
    return { ...message, count: others.length + 1, run_ids };
  }

  /** Acknowledges every open message. */
  async ackAll(options: OfWorkflow = {}): Promise<BulkResult> {
    const { store } = this;
    const { workflow, ...how } = parse(optionsOf(ofWorkflow), options);
    const entries = await allOn(store, store.keys.inbox("open"));
    const open = await Promise.all(
      entries.map(async (member) => (parseId(member) ? member : allOn(store, store.keys.alerts(member)))),
    );
    const ids = await belongingTo(store, workflow, open.flat());
    const bulk = new Bulk(store, how);
    await bulk.begin("inbox ack", { workflow: workflow ?? null }, ids.length);
    return bulk.each(ids, async (id) => how.dryRun || this.acknowledge(id, how.as));
  }

  private acknowledge(id: string, by: string): Promise<InboxMessage> {
    const { runId = "", number = null } = parseId(id) ?? {};
    return update(this.store, runId, (ctx) => acknowledge(ctx, number ?? 0, by));
  }

  private async find(id: string): Promise<InboxMessage> {
    const { runId, number } = await resolveWithin(this.store, id, MESSAGE);
    return look(this.store, runId, ({ cells }) => messages.get(cells, number));
  }

  /** @param member The id of a message, or a cause. */
  private async entryOf(member: string): Promise<InboxEntry[]> {
    const { store } = this;
    if (parseId(member)) return (await readRow(store, messages, member)).map(([, message]) => alone(message));
    const key = store.keys.alerts(member);
    const [ids, count] = await Promise.all([
      idsOn(store, { key, newestFirst: true }, { limit: BATCH }),
      store.count(key, 0),
    ]);
    const run_ids = [...new Set(ids.flatMap((id) => parseId(id)?.runId ?? []))];
    const newest = await readRow(store, messages, ids[0] ?? "");
    return newest.map(([, message]) =>
      count > 1 ? { ...message, id: message.id.replace("msg_", "msgs_"), count, run_ids } : alone(message),
    );
  }
}
