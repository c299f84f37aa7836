// Shows the page that the address names, and keeps it up to date.
import type { Principal } from "../access.js";
import { failureOf, request, session } from "./api.js";
import { approvalPage, approvalsPage } from "./approvals.js";
import { find, h, update, type Child } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { button, empty, type Visit } from "./parts.js";
import { rollbacksPage } from "./rollbacks.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";

const REFRESH_MS = 1500;

/** Fetches a page's data and draws it afresh. */
type Draw = (visit: Visit) => Promise<Child>;
type Section = { path: string; title: string; rights: Principal["rights"]; list: Draw; item?: Draw };

const SECTIONS: Section[] = [
  { path: "approvals", title: "Approvals", rights: ["approve", "operate"], list: approvalsPage, item: approvalPage },
  { path: "runs", title: "Runs", rights: ["operate"], list: runsPage, item: runPage },
  { path: "inbox", title: "Inbox", rights: ["operate"], list: inboxPage },
  { path: "rollbacks", title: "Rollbacks", rights: ["operate"], list: rollbacksPage },
];

const header = find("header");
const main = find("main");
let page: ReturnType<typeof pageFor> | null = null;
let latest = 0;
let timer: number | undefined;

function navigate(): void {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    session.open(token);
    history.replaceState(null, "", "#/");
  }
  page = null;
  refresh();
}

function refresh(): void {
  clearTimeout(timer);
  latest++;
  if (session.isOpen()) void showPage(latest);
  else showSignIn();
}

async function showPage(turn: number): Promise<void> {
  try {
    const shown = page ?? pageFor(await request("GET me"));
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
    const { status, message } = failureOf(error);
    if (status === 401) signOut("That token is unknown or revoked.");
    else showTrouble(message);
  }
  if (session.isOpen() && !document.hidden) timer = window.setTimeout(refresh, REFRESH_MS);
}

function pageFor(me: Principal): { title: string; bar: () => Child; draw: () => Promise<Child> } {
  const [, path, id = "", search] = /^#\/(\w*)\/?(\w*)(\?.*)?/.exec(location.hash) ?? [];
  const allowed = SECTIONS.filter(({ rights }) => rights.some((right) => me.rights.includes(right)));
  const section = SECTIONS.find((known) => known.path === path) ?? allowed[0];
  const visit = { me, path: section?.path ?? "", id, query: Object.fromEntries(new URLSearchParams(search)) };
  const draw = async (): Promise<Child> =>
    (id ? section?.item : section?.list)?.(visit).catch(showRefusal) ??
    empty("There is nothing here for this token. The console needs the right to approve or to operate.");
  return { title: section?.title ?? "Console", bar: () => bar(me, allowed, section), draw };
}

/** A refusal is an answer, and takes the page's place. An outage leaves it standing. */
function showRefusal(error: unknown): Child {
  const { status, message } = failureOf(error);
  if ([400, 403, 404].includes(status)) return empty(message);
  throw error;
}

function brand(): Element {
  return h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "invoq");
}

function bar(me: Principal, sections: Section[], current?: Section): Child {
  const links = sections.map((section) =>
    h("a", { href: `#/${section.path}`, "aria-current": section === current && "page" }, section.title),
  );
  const leave = button("Sign out", () => signOut());
  const who = h("span", { class: "me" }, h("bdi", {}, me.name), leave);
  return [brand(), h("nav", { "aria-label": "Sections" }, links), who];
}

function showTrouble(message: string): void {
  const stale = page ? " What is shown may be out of date." : "";
  const banner = h("p", { class: "banner bad trouble", role: "alert" }, `Trying again: ${message}.${stale}`);
  if (page === null) update(main, banner);
  else if (!main.querySelector(".trouble")) main.append(banner);
}

function signOut(problem?: string): void {
  session.close();
  page = null;
  latest++;
  clearTimeout(timer);
  showSignIn(problem);
}

function showSignIn(problem?: string): void {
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
