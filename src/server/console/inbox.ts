import type { InboxEntry } from "../../run/documents/notices.js";
import { request } from "./api.js";
import { h, type Child } from "./dom.js";
import { action, card, empty, facts, pager, runLink, titled, when, type Visit } from "./parts.js";

export async function inboxPage(visit: Visit): Promise<Child> {
  const { items, next } = await request("GET inbox", { query: visit.query });
  const list = items.length > 0 ? items.map(messageCard) : empty("The inbox is empty.");
  return [titled("Inbox", visit, { Open: {}, All: { all: "true" } }), list, pager(visit, next)];
}

function messageCard({ id, kind, severity, run_id, created_at, acknowledged_by, ...item }: InboxEntry): Child {
  const acknowledge = (): Promise<string> => request("POST inbox/:id/ack", { id }).then(() => "Acknowledged.");
  const alike =
    item.count > 1 && h("a", { href: `#/inbox?of=${id}` }, `${item.count} alerts, of which this is the newest`);
  const about = facts({
    Posted: when(created_at),
    Run: runLink(run_id),
    "Same cause": alike,
    "Acknowledged by": acknowledged_by,
  });
  const control = !item.acknowledged && action("Acknowledge", acknowledge, { "aria-describedby": id });
  return card(
    { id, label: item.needs_person ? `${kind}, needs a person` : kind, status: severity },
    h("p", { id, class: "message" }, item.message),
    h("div", { class: "actions" }, about, control),
  );
}
