// The pieces that the pages share.
import type { RunSummary } from "../../run/documents/notices.js";
import type { Json } from "../../util/json.js";
import type { Principal } from "../access.js";
import { failureOf, queryString, type Query } from "./api.js";
import { find, h, update, type Attributes, type Child } from "./dom.js";

const NOTICE_MS = 8000;
const TONES = {
  good: ["completed", "approved", "undone", "resolved"],
  bad: ["failed", "rejected", "expired", "escalated", "critical", "error", "unknown"],
  wait: ["pending", "waiting", "deferred", "compensating", "held", "unavailable", "replan_required"],
  busy: ["running"],
};

/** The principal, and the address `#/path/id?query`. A page is given the same object on every refresh. */
export type Visit = { me: Principal; path: string; id: string; query: Query };
export type Row = [label: Child, content: Child];
type CardHead = { id: string; key?: string; label: string; status: string | null };

export function toneOf(status: string): string {
  return Object.entries(TONES).find(([, statuses]) => statuses.includes(status))?.[0] ?? "quiet";
}

export function badge(status: string | null): Child {
  return status && h("span", { class: `badge ${toneOf(status)}` }, status.replaceAll("_", " "));
}

export function span(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  if (ms < 3_600_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 47 * 3_600_000 ? `${Math.round(ms / 3_600_000)} h` : `${Math.round(ms / 86_400_000)} days`;
}

export function when(timestamp: string): Child {
  const ahead = Date.parse(timestamp) - Date.now();
  const text = ahead > 1000 ? `in ${span(ahead)}` : ahead > -60_000 ? "just now" : `${span(-ahead)} ago`;
  return h("time", { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, text);
}

export function asked({ created_at, requested_by }: Pick<RunSummary, "created_at" | "requested_by">): Child {
  return [when(created_at), requested_by && [" by ", h("bdi", {}, requested_by)]];
}

export function place(...names: (string | null)[]): string {
  return names.filter(Boolean).join(" › ");
}

export function runLink(id: string, text: Child = h("code", {}, id)): Child {
  return h("a", { href: `#/runs/${id}` }, text);
}

/** Labelled facts in a row, without those that have no value. */
export function facts(entries: Record<string, Child>): Child {
  const given = Object.entries(entries).filter(([, fact]) => fact);
  return rows(given, "facts");
}

/** Any JSON, whole: nothing that a vote covers is folded away or cut short. */
export function value(json: Json): Child {
  if (typeof json === "string") return h("bdi", { class: "string", dir: "ltr" }, json);
  const members = typeof json === "object" && json !== null ? Object.entries(json) : [];
  if (members.length === 0) return h("code", { class: "literal" }, JSON.stringify(json));
  return rows(members.map(([key, member]) => [Array.isArray(json) ? `[${key}]` : key, value(member)]));
}

export function rows(pairs: Row[], kind = "rows"): Child {
  const items = pairs.map(([label, content]) => h("div", {}, h("dt", {}, label), h("dd", {}, content)));
  return h("dl", { class: kind }, items);
}

export function empty(text: string): Child {
  return h("p", { class: "empty" }, text);
}

/** The child that has the `id` is the card's accessible name. */
export function card({ id, key = id, label, status }: CardHead, ...body: Child[]): Child {
  const eyebrow = h("p", { class: "eyebrow" }, h("span", {}, label), badge(status));
  return h("article", { "data-key": key, "aria-labelledby": id, tabindex: -1 }, eyebrow, body);
}

/** A heading, and links that narrow the list under it: `choices` maps each label to its query. */
export function titled(title: string, { path, query }: Visit, choices: Record<string, Query>): Child {
  const { after, ...chosen } = query;
  const links = Object.entries(choices).map(([label, choice]) => {
    const current = queryString(choice) === queryString(chosen);
    return h("a", { href: `#/${path}${queryString(choice)}`, "aria-current": current && "true" }, label);
  });
  const filters = h("nav", { class: "filters", "aria-label": "Filter" }, links);
  return h("div", { class: "title" }, h("h1", {}, title), filters);
}

export function pager({ path, query }: Visit, next: string | null): Child {
  return next && h("a", { class: "more", href: `#/${path}${queryString({ ...query, after: next })}` }, "Next page");
}

/** A field for a note, and the actions that are given it. */
export function withNote(label: string, actions: Child[], hint?: Child): Child {
  const field = { type: "text", "aria-label": label, placeholder: label, maxlength: 10_000, autocomplete: "off" };
  return h("div", { class: "actions", "data-key": "actions" }, hint, h("input", field), actions);
}

export function button(label: string, onclick: (event: MouseEvent) => unknown, attributes?: Attributes): Element {
  return Object.assign(h("button", { type: "button", ...attributes }, label), { onclick });
}

/** `act` is given the note typed beside the button, and returns what to tell the reader. */
export function action(label: string, act: (note?: string) => Promise<string | null>, attributes: Attributes): Child {
  async function onclick({ currentTarget: target, detail: clicks }: MouseEvent): Promise<void> {
    // By the second click of a double click, another item may be under the pointer.
    if (clicks > 1) return;
    const field = target instanceof Element ? target.parentElement?.querySelector("input") : null;
    try {
      notify(await act(field?.value.trim() || undefined));
    } catch (error) {
      notify(`${label} failed: ${failureOf(error).message}`, "bad");
    }
    window.dispatchEvent(new Event("acted"));
  }
  return button(label, onclick, { "data-key": label, ...attributes });
}

let noticeTimer: number | undefined;

function notify(text: string | null, tone: "good" | "bad" = "good"): void {
  const notice = find("#notice");
  const dismiss = (): void => update(notice);
  clearTimeout(noticeTimer);
  if (!text) return dismiss();
  // A failure stays until it has been dismissed.
  if (tone === "good") noticeTimer = window.setTimeout(dismiss, NOTICE_MS);
  update(notice, h("p", { class: tone }, h("span", {}, text), button("×", dismiss, { "aria-label": "Dismiss" })));
}
