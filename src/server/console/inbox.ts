import { get, post } from "./api.js";
import { h } from "./dom.js";
import { action, badge, empty, facts, pager, runLink, titled, when } from "./parts.js";

export function inboxPage({ query }) {
  return async () => {
    const { items, next } = await get("inbox", query);
    return [
      titled("Inbox", "inbox", query, { Open: {}, All: { all: "true" } }),
      items.length > 0 ? items.map(card) : empty("The inbox is empty."),
      pager("inbox", query, next),
    ];
  };
}

function card({ id, kind, severity, run_id, message, needs_person, acknowledged, acknowledged_by, created_at }) {
  async function acknowledge() {
    await post(`inbox/${id}/ack`);
    return "Acknowledged.";
  }
  return h(
    "article",
    { "data-key": id, "aria-labelledby": id, tabindex: -1 },
    h("p", { class: "eyebrow" }, h("span", {}, needs_person ? `${kind}, needs a person` : kind), badge(severity)),
    h("p", { id, class: "message" }, message),
    h(
      "div",
      { class: "actions" },
      facts({ Posted: when(created_at), Run: runLink(run_id), "Acknowledged by": acknowledged_by }),
      !acknowledged && action("Acknowledge", acknowledge, { "aria-describedby": id }),
    ),
  );
}
