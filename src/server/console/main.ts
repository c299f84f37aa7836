// Shows the page that the address names, and keeps it up to date.
import { get, session } from "./api.js";
import { approvalPage, approvalsPage } from "./approvals.js";
import { h, update } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { empty } from "./parts.js";
import { rollbacksPage } from "./rollbacks.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";

const REFRESH_MS = 1500;

/** A page is given the address and the principal, and returns a function that fetches and draws it afresh. */
const SECTIONS = [
  { path: "approvals", title: "Approvals", rights: ["approve", "operate"], list: approvalsPage, item: approvalPage },
  { path: "runs", title: "Runs", rights: ["operate"], list: runsPage, item: runPage },
  { path: "inbox", title: "Inbox", rights: ["operate"], list: inboxPage },
  { path: "rollbacks", title: "Rollbacks", rights: ["operate"], list: rollbacksPage },
];

const header = document.querySelector("header");
const main = document.querySelector("main");
let page = null;
let latest = 0;
let timer;

function navigate() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    session.open(token);
    history.replaceState(null, "", "#/");
  }
  page = null;
  void refresh();
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  if (!session.isOpen()) return showSignIn();
  try {
    const shown = page ?? pageFor(await get("me"));
    const content = await shown.draw();
    if (turn !== latest) return;
    document.title = `${shown.title} · invoq`;
    update(header, shown.bar());
    update(main, h("div", { "data-key": location.hash }, content));
    if (page === null) main.focus({ preventScroll: true });
    if (page === null) window.scrollTo(0, 0);
    page = shown;
  } catch (error) {
    if (turn !== latest) return;
    if (error.status === 401) return signOut("That token is unknown or revoked.");
    showTrouble(error);
  }
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

function pageFor(me) {
  const [, path, id, search] = /^(?:#\/(\w*)\/?(\w*)(\?.*)?)?/.exec(location.hash);
  const allowed = SECTIONS.filter(({ rights }) => rights.some((right) => me.rights.includes(right)));
  const section = SECTIONS.find((known) => known.path === path) ?? allowed[0];
  const open = id ? section?.item : section?.list;
  const draw =
    open?.({ me, id, query: Object.fromEntries(new URLSearchParams(search)) }) ??
    (async () => empty("There is nothing here for this token. The console needs the right to approve or to operate."));
  return {
    title: section?.title ?? "Console",
    bar: () => bar(me, allowed, section),
    // A refusal is an answer, and takes the page's place. An outage leaves it standing.
    draw: () =>
      draw().catch((error) => ([400, 403, 404].includes(error.status) ? empty(error.message) : Promise.reject(error))),
  };
}

function brand() {
  return h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "invoq");
}

function bar(me, sections, current) {
  const links = sections.map((section) =>
    h("a", { href: `#/${section.path}`, "aria-current": section === current && "page" }, section.title),
  );
  const leave = h("button", { type: "button", onclick: () => signOut() }, "Sign out");
  return [
    brand(),
    h("nav", { "aria-label": "Sections" }, links),
    h("span", { class: "me" }, h("bdi", {}, me.name), leave),
  ];
}

function showTrouble({ message }) {
  const stale = page ? " What is shown may be out of date." : "";
  const banner = h("p", { class: "banner bad trouble", role: "alert" }, `Trying again: ${message}.${stale}`);
  if (page === null) update(main, banner);
  else if (!main.querySelector(".trouble")) main.append(banner);
}

function signOut(problem) {
  session.close();
  page = null;
  latest++;
  clearTimeout(timer);
  showSignIn(problem);
}

function showSignIn(problem) {
  const field = h("input", { id: "token", type: "password", autocomplete: "off", required: "" });
  const form = h(
    "form",
    { class: "sign-in" },
    h("h1", {}, "Sign in"),
    problem && h("p", { class: "banner bad", role: "alert" }, problem),
    h("label", { for: "token" }, "Token"),
    field,
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "muted" }, "An operator makes one with ", h("code", {}, "invoq tokens create"), "."),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    session.open(field.value);
    navigate();
  };
  document.title = "Sign in · invoq";
  header.replaceChildren(brand());
  main.replaceChildren(form);
  field.focus();
}

window.addEventListener("hashchange", navigate);
window.addEventListener("acted", refresh);
document.addEventListener("visibilitychange", () => !document.hidden && session.isOpen() && refresh());
navigate();
