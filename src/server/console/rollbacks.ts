import { get, post } from "./api.js";
import { h } from "./dom.js";
import { action, badge, empty, facts, noteField, pager, place, runLink, value, when } from "./parts.js";

export function rollbacksPage({ query }) {
  return async () => {
    const { items, next } = await get("rollbacks", query);
    return [
      h("h1", {}, "Rollbacks"),
      items.length > 0 ? items.map(card) : empty("No rollback is open."),
      pager("rollbacks", query, next),
    ];
  };
}

function card({ rollback_id: id, run_id, path, step, capability, agent_id, side_effects, rollback_status, attempts }) {
  const last = attempts.at(-1);
  return h(
    "article",
    { "data-key": id, "aria-labelledby": id, tabindex: -1 },
    h(
      "p",
      { class: "eyebrow" },
      h("span", {}, path.length > 0 ? place(...path, step) : "a direct call"),
      badge(rollback_status),
    ),
    h("h2", { id }, agent_id === null ? `Undo ${capability}` : `Undo the call to ${agent_id}`),
    facts({ Attempts: String(attempts.length), "Last tried": last && when(last.at), Run: runLink(run_id) }),
    last?.error && h("p", { class: "banner bad" }, last.error),
    side_effects.length > 0 &&
      h("div", { class: "values" }, h("section", {}, h("h3", {}, "What may still stand"), value(side_effects))),
    rollback_status !== "pending" && controls(id),
  );
}

function controls(id) {
  async function retry() {
    await post(`rollbacks/${id}/retry`);
    return "The rollback is queued again.";
  }
  async function resolve(note = "") {
    await post(`rollbacks/${id}/resolve`, { note });
    return "Marked as resolved.";
  }
  return h(
    "div",
    { class: "actions", "data-key": "actions" },
    noteField("What was done by hand"),
    action("Mark resolved", resolve, { "aria-describedby": id }),
    action("Retry", retry, { class: "primary", "aria-describedby": id }),
  );
}
