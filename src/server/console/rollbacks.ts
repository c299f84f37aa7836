import type { EffectDocument } from "../../run/documents/effects.js";
import { request } from "./api.js";
import { h, type Child } from "./dom.js";
import { action, card, empty, facts, pager, place, runLink, value, when, withNote, type Visit } from "./parts.js";

export async function rollbacksPage(visit: Visit): Promise<Child> {
  const { items, next } = await request("GET rollbacks", { query: visit.query });
  const list = items.length > 0 ? items.map(rollbackCard) : empty("No rollback is open.");
  return [h("h1", {}, "Rollbacks"), list, pager(visit, next)];
}

function rollbackCard(effect: EffectDocument): Child {
  const { rollback_id: id, rollback_status: status, run_id, path, step, agent_id, side_effects, attempts } = effect;
  const last = attempts.at(-1);
  return card(
    { id, label: path.length > 0 ? place(...path, step) : "a direct call", status },
    h("h2", { id }, agent_id === null ? `Undo ${effect.capability}` : `Undo the call to ${agent_id}`),
    facts({ Attempts: String(attempts.length), "Last tried": last && when(last.at), Run: runLink(run_id) }),
    last?.error && h("p", { class: "banner bad" }, last.error),
    side_effects.length > 0 &&
      h("div", { class: "values" }, h("section", {}, h("h3", {}, "What may still stand"), value(side_effects))),
    status !== "pending" && controls(id),
  );
}

function controls(id: string): Child {
  const retry = (): Promise<string> =>
    request("POST rollbacks/:id/retry", { id }).then(() => "The rollback is queued again.");
  const resolve = (note = ""): Promise<string> =>
    request("POST rollbacks/:id/resolve", { id, body: { note } }).then(() => "Marked as resolved.");
  return withNote("What was done by hand", [
    action("Mark resolved", resolve, { "aria-describedby": id }),
    action("Retry", retry, { class: "primary", "aria-describedby": id }),
  ]);
}
