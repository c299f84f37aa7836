import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, empty, pager, runLink, titled, when } from "./parts.js";

const STATUSES = ["running", "waiting", "deferred", "completed", "failed"];
const CHOICES = { All: {}, ...Object.fromEntries(STATUSES.map((status) => [capitalised(status), { status }])) };

export function runsPage({ query }) {
  return async () => {
    const { items, next } = await get("runs", { limit: 50, ...query });
    return [
      titled("Runs", "runs", query, CHOICES),
      items.length > 0 ? h("ul", { class: "list" }, items.map(row)) : empty("No runs."),
      pager("runs", query, next),
    ];
  };
}

export function nameOf({ workflow, agent_id }) {
  return agent_id === null ? workflow : `agent ${agent_id}`;
}

function row(run) {
  const { run_id, status, requested_by, created_at } = run;
  return h(
    "li",
    { class: "run", "data-key": run_id },
    runLink(run_id, nameOf(run)),
    badge(status),
    h("code", { class: "muted" }, run_id),
    h("span", { class: "muted" }, when(created_at), requested_by && [" by ", h("bdi", {}, requested_by)]),
  );
}

function capitalised(word) {
  return word[0].toUpperCase() + word.slice(1);
}
