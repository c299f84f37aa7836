import type { ApprovalDetail } from "../../client/approvals.js";
import type { Approval } from "../../run/documents/notices.js";
import type { Principal } from "../access.js";
import type { Page } from "../paging.js";
import { failureOf, request, type Query } from "./api.js";
import { h, type Child } from "./dom.js";
import { action, asked, badge, card, empty, facts, pager, place, rows, runLink } from "./parts.js";
import { titled, value, when, withNote, type Row, type Visit } from "./parts.js";

const PAGE_SIZE = "25";

/** Only an item that is read by itself says what waits behind it. It is `closed` once retention has taken its run. */
interface Item extends Omit<Approval, "status">, Partial<Pick<ApprovalDetail, "waiting_behind">> {
  status: Approval["status"] | "closed";
}

/** An item that has been decided keeps its place, so that no other slides under a finger on its way to Approve. */
const seenDuring = new WeakMap<Visit, Map<string, Item>>();

export async function approvalsPage(visit: Visit): Promise<Child> {
  const seen = seenDuring.get(visit) ?? new Map<string, Item>();
  seenDuring.set(visit, seen);
  const { items, next } = await firstPageWithItems({ limit: PAGE_SIZE, ...visit.query });
  const listed = new Set(items.map((item) => item.approval_id));
  const left = [...seen.values()].filter((item) => item.status === "pending" && !listed.has(item.approval_id));
  const whole = items.map(async (item) =>
    item.status === "pending" && !seen.has(item.approval_id) ? reread(item) : item,
  );
  for (const item of await Promise.all<Item>([...left.map(reread), ...whole])) {
    const { waiting_behind } = seen.get(item.approval_id) ?? item;
    seen.set(item.approval_id, { ...item, waiting_behind });
  }
  const roles = visit.me.roles.filter((role) => role !== "*").map((role) => [`Role: ${role}`, { role }] as const);
  const title = titled("Approvals", visit, { Waiting: {}, ...Object.fromEntries(roles), History: { all: "true" } });
  const cards = [...seen.values()].map((item) => approvalCard(visit.me, item));
  return [title, cards.length > 0 ? cards : empty("Nothing waits for your approval."), pager(visit, next)];
}

export async function approvalPage({ me, id }: Visit): Promise<Child> {
  return [h("h1", {}, "Approval"), approvalCard(me, await request("GET approvals/:id", { id }))];
}

/** A page may hold only other roles' items, which the server leaves out. */
async function firstPageWithItems(query: Query): Promise<Page<Item>> {
  const page = await request("GET approvals", { query });
  return page.items.length === 0 && page.next ? firstPageWithItems({ ...query, after: page.next }) : page;
}

function reread(item: Item): Promise<Item> {
  return request("GET approvals/:id", { id: item.approval_id }).catch((error: unknown) => {
    if (failureOf(error).status === 404) return { ...item, status: "closed" };
    throw error;
  });
}

function approvalCard(me: Principal, item: Item): Child {
  const { approval_id: id, run_id, status, votes } = item;
  const pending = status === "pending";
  const approvals = votes.filter(({ decision }) => decision === "approved").length;
  return card(
    { id, key: `${id} ${String(item.digest)}`, label: place(...item.path, item.step), status },
    h("h2", { id }, item.purpose.trim().replaceAll("\n", " ")),
    facts({
      Asked: asked(item),
      Role: item.role,
      Approvals: `${approvals} of ${item.min_approvers}${item.forbid_self ? ", not the requester" : ""}`,
      Expires: item.expires_at && (pending ? when(item.expires_at) : "–"),
      "Holds up": item.waiting_behind?.map(withoutRoot).join(", "),
      Run: me.rights.includes("operate") ? runLink(run_id) : h("code", {}, run_id),
    }),
    status === "blocked"
      ? h("p", { class: "muted" }, "Its values are not known until the run reaches it.")
      : values(item),
    h("div", { class: "decision" }, votes.length > 0 && h("ul", {}, votes.map(vote)), pending && controls(me, item)),
  );
}

function withoutRoot(path: string): string {
  return place(...path.split(" > ").slice(1)) || path;
}

function values({ shown, sources, inputs, input_sources, capability, changes }: Item): Child {
  const section = (title: string, pairs: Row[], kind: string | false = false): Child =>
    pairs.length > 0 && h("section", { class: kind }, h("h3", {}, title), rows(pairs));
  const from = (name: string): Child =>
    Object.hasOwn(input_sources, name) && h("small", {}, " from ", input_sources[name]);
  const onlyInputs = JSON.stringify(shown) === JSON.stringify([inputs]);
  const changed = changes.map(({ path, was, now }): Row => [path, value({ was, now })]);
  const labelled = onlyInputs ? [] : shown.map((json, index): Row => [sources[index], value(json)]);
  const given = Object.entries(inputs ?? {}).map(([name, json]): Row => [name, [value(json), from(name)]]);
  return h(
    "div",
    { class: "values" },
    section("Changed since it was last asked", changed, "changed"),
    section("For you to check", labelled),
    section(`What ${capability} will be given`, given),
  );
}

function vote({ by, decision, at, note }: Approval["votes"][number]): Child {
  return h("li", {}, badge(decision), " by ", h("bdi", {}, by), ", ", when(at), note && [": ", h("bdi", {}, note)]);
}

function controls(me: Principal, { approval_id: id, digest, role, step, votes, ...item }: Item): Child {
  const hasRole = role === null || me.roles.includes(role) || me.roles.includes("*");
  if (!me.rights.includes("approve") || !hasRole) {
    return h("p", { class: "muted" }, role === null ? "Your token cannot approve." : `This needs the role ${role}.`);
  }
  const bar =
    (item.forbid_self && item.requested_by === me.name && "You asked for this run, so someone else has to approve.") ||
    (votes.some(({ by }) => by === me.name) && "You have approved. It needs someone else too.");

  async function approve(note?: string): Promise<string> {
    const { status } = await request("POST approvals/:id/approve", { id, body: { digest, note } });
    return status === "pending" ? `Your vote for ${step} is recorded.` : `Approved ${step}.`;
  }
  const reject = (reason?: string): Promise<string> =>
    request("POST approvals/:id/reject", { id, body: { digest, reason } }).then(() => `Rejected ${step}.`);
  const actions = [
    !bar && action("Approve", approve, { class: "primary", "aria-describedby": id }),
    action("Reject", reject, { class: "danger", "aria-describedby": id }),
  ];
  return withNote("Note for the audit log", actions, bar && h("p", { class: "muted" }, bar));
}
