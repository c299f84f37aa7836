import { z } from "zod";
import type { InboxMessage } from "../run/documents/notices.js";
import { acknowledge, messages } from "../run/inbox.js";
import type { RunStore } from "../store/run-store.js";
import { listRows } from "../store/runs/lists.js";
import { update } from "../store/runs/update.js";
import { optionsOf, parse } from "../util/options.js";
import { resolveWithin, upTo, type Numbered } from "./resolve.js";
import { acting, paging, type Acting, type Paging } from "./shapes.js";

const MESSAGE: Numbered = {
  noun: "message",
  list: "inbox list",
  kinds: ["msg"],
  numbers: ({ run }) => upTo(run.counts.messages),
};
const filter = optionsOf({ ...paging, all: z.boolean().default(false) });

export class Inbox {
  /** @internal */
  constructor(private readonly store: RunStore) {}

  /** Those that nobody has acknowledged, or `all`; newest first. */
  async list(options: Paging & { all?: boolean | undefined } = {}): Promise<InboxMessage[]> {
    const { all, ...page } = parse(filter, options);
    const { keys } = this.store;
    const index = { key: keys.inbox(all ? "all" : "open"), wider: keys.inbox("all"), newestFirst: true };
    return (await listRows(this.store, messages, index, page)).map(([, message]) => message);
  }

  async ack(id: string, options: Acting = {}): Promise<InboxMessage> {
    const { as } = parse(acting, options);
    const { runId, number } = await resolveWithin(this.store, id, MESSAGE);
    return update(this.store, runId, (ctx) => acknowledge(ctx, number, as));
  }
}
