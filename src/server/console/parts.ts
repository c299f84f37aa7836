// The pieces that the pages share.
import { queryString } from "./api.js";
import { h, update } from "./dom.js";

const NOTICE_MS = 8000;
const TONES = {
  good: ["completed", "approved", "undone", "resolved"],
  bad: ["failed", "rejected", "expired", "escalated", "critical", "error", "unknown"],
  wait: ["pending", "waiting", "deferred", "compensating", "held", "unavailable", "replan_required"],
  busy: ["running"],
};

export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "quiet";
}

export function badge(status, text = status.replaceAll("_", " ")) {
  return h("span", { class: `badge ${toneOf(status)}` }, text);
}

export function span(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  if (ms < 3_600_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 47 * 3_600_000 ? `${Math.round(ms / 3_600_000)} h` : `${Math.round(ms / 86_400_000)} days`;
}

export function when(timestamp) {
  const ahead = Date.parse(timestamp) - Date.now();
  const text = ahead > 1000 ? `in ${span(ahead)}` : ahead > -60_000 ? "just now" : `${span(-ahead)} ago`;
  return h("time", { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, text);
}

export function place(...names) {
  return names.filter(Boolean).join(" › ");
}

export function runLink(id, text = h("code", {}, id)) {
  return h("a", { href: `#/runs/${id}` }, text);
}

/** Labelled facts in a row, without those that have no value. */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, fact]) => fact);
  return h(
    "dl",
    { class: "facts" },
    given.map(([label, fact]) => h("div", {}, h("dt", {}, label), h("dd", {}, fact))),
  );
}

/** Any JSON, whole: nothing that a vote covers is folded away or cut short. */
export function value(json) {
  if (typeof json === "string") return h("bdi", { class: "string", dir: "ltr" }, json);
  const members = typeof json === "object" && json !== null ? Object.entries(json) : [];
  if (members.length === 0) return h("code", { class: "literal" }, JSON.stringify(json));
  return rows(members.map(([key, member]) => [Array.isArray(json) ? `[${key}]` : key, value(member)]));
}

export function rows(pairs) {
  return h(
    "dl",
    { class: "rows" },
    pairs.map(([label, content]) => h("div", {}, h("dt", {}, label), h("dd", {}, content))),
  );
}

export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/** A heading, and links that narrow the list under it: `choices` maps each label to its query. */
export function titled(title, page, query, choices) {
  const { after, ...chosen } = query;
  const links = Object.entries(choices).map(([label, choice]) => {
    const current = queryString(choice) === queryString(chosen);
    return h("a", { href: `#/${page}${queryString(choice)}`, "aria-current": current && "true" }, label);
  });
  return h(
    "div",
    { class: "title" },
    h("h1", {}, title),
    h("nav", { class: "filters", "aria-label": "Filter" }, links),
  );
}

export function pager(page, query, next) {
  return next && h("a", { class: "more", href: `#/${page}${queryString({ ...query, after: next })}` }, "Next page");
}

export function noteField(label) {
  return h("input", { type: "text", "aria-label": label, placeholder: label, maxlength: 10_000, autocomplete: "off" });
}

/** `act` is given the note typed beside the button, and returns what to tell the reader. */
export function action(label, act, attributes = {}) {
  async function onclick({ currentTarget: button, detail: clicks }) {
    // By the second click of a double click, another item may be under the pointer.
    if (clicks > 1) return;
    const field = button.parentElement.querySelector("input");
    try {
      notify(await act(field?.value.trim() || undefined));
    } catch (error) {
      notify(`${label} failed: ${error.message}`, "bad");
    }
    window.dispatchEvent(new Event("acted"));
  }
  return h("button", { type: "button", "data-key": label, ...attributes, onclick }, label);
}

let noticeTimer;

function notify(text, tone = "good") {
  const notice = document.querySelector("#notice");
  const dismiss = () => update(notice);
  clearTimeout(noticeTimer);
  if (!text) return dismiss();
  // A failure stays until it has been dismissed.
  if (tone === "good") noticeTimer = setTimeout(dismiss, NOTICE_MS);
  const close = h("button", { type: "button", "aria-label": "Dismiss", onclick: dismiss }, "×");
  update(notice, h("p", { class: tone }, h("span", {}, text), close));
}
