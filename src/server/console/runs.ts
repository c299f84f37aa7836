import type { RunSummary } from "../../run/documents/notices.js";
import type { RunStatus } from "../../run/run.js";
import { request } from "./api.js";
import { h, type Child } from "./dom.js";
import { asked, badge, empty, pager, runLink, titled, type Visit } from "./parts.js";

const STATUSES: RunStatus[] = ["running", "waiting", "deferred", "completed", "failed"];
const CHOICES = { All: {}, ...Object.fromEntries(STATUSES.map((status) => [capitalised(status), { status }])) };

export async function runsPage(visit: Visit): Promise<Child> {
  const { items, next } = await request("GET runs", { query: { limit: "50", ...visit.query } });
  const list = items.length > 0 ? h("ul", { class: "list" }, items.map(row)) : empty("No runs.");
  return [titled("Runs", visit, CHOICES), list, pager(visit, next)];
}

export function nameOf({ workflow, agent_id }: RunSummary): string {
  return agent_id === null ? workflow : `agent ${agent_id}`;
}

function row(run: RunSummary): Child {
  const { run_id, status } = run;
  const details = [h("code", { class: "muted" }, run_id), h("span", { class: "muted" }, asked(run))];
  return h("li", { class: "run", "data-key": run_id }, runLink(run_id, nameOf(run)), badge(status), details);
}

function capitalised(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1);
}
