import { get, post } from "./api.js";
import { h } from "./dom.js";
import { action, badge, empty, facts, noteField, pager, place, rows, runLink, titled, value, when } from "./parts.js";

const PAGE_SIZE = 25;

export function approvalsPage({ me, query }) {
  // An item that has been decided keeps its place, so that no other slides under a finger on its way to Approve.
  const seen = new Map();
  const roles = me.roles.filter((role) => role !== "*").map((role) => [`Role: ${role}`, { role }]);
  const choices = { Waiting: {}, ...Object.fromEntries(roles), History: { all: "true" } };

  return async () => {
    const { items, next } = await firstPageWithItems({ limit: PAGE_SIZE, ...query });
    const listed = new Set(items.map((item) => item.approval_id));
    const left = [...seen.values()].filter((item) => item.status === "pending" && !listed.has(item.approval_id));
    // Only an item that is read by itself says what waits behind it.
    const complete = (item) => (item.status === "pending" && !seen.has(item.approval_id) ? reread(item) : item);
    for (const item of await Promise.all([...left.map(reread), ...items.map(complete)])) {
      const { waiting_behind } = seen.get(item.approval_id) ?? item;
      seen.set(item.approval_id, { ...item, waiting_behind });
    }
    const cards = [...seen.values()].map((item) => card(me, item));
    return [
      titled("Approvals", "approvals", query, choices),
      cards.length > 0 ? cards : empty("Nothing waits for your approval."),
      pager("approvals", query, next),
    ];
  };
}

export function approvalPage({ me, id }) {
  return async () => [h("h1", {}, "Approval"), card(me, await get(`approvals/${id}`))];
}

/** A page may hold only other roles' items, which the server leaves out. */
async function firstPageWithItems(query) {
  const page = await get("approvals", query);
  return page.items.length === 0 && page.next ? firstPageWithItems({ ...query, after: page.next }) : page;
}

async function reread(item) {
  try {
    return await get(`approvals/${item.approval_id}`);
  } catch (error) {
    // Retention has taken its run.
    if (error.status === 404) return { ...item, status: "closed" };
    throw error;
  }
}

function card(me, item) {
  const { approval_id: id, run_id, status, votes } = item;
  const pending = status === "pending";
  const approvals = votes.filter(({ decision }) => decision === "approved").length;
  return h(
    "article",
    { "data-key": `${id} ${item.digest}`, "aria-labelledby": id, tabindex: -1 },
    h("p", { class: "eyebrow" }, h("span", {}, place(...item.path, item.step)), badge(status)),
    h("h2", { id }, item.purpose.trim().replaceAll("\n", " ")),
    facts({
      Asked: [when(item.created_at), item.requested_by && [" by ", h("bdi", {}, item.requested_by)]],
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

function withoutRoot(path) {
  return place(...path.split(" > ").slice(1)) || path;
}

function values({ shown, sources, inputs, input_sources = {}, capability, changes }) {
  const section = (title, pairs, kind) =>
    pairs.length > 0 && h("section", { class: kind }, h("h3", {}, title), rows(pairs));
  const sourceOf = (name) => Object.hasOwn(input_sources, name) && h("small", {}, " from ", input_sources[name]);
  const onlyInputs = JSON.stringify(shown) === JSON.stringify([inputs]);
  const changed = changes.map(({ path, was, now }) => [path, value({ was, now })]);
  const labelled = onlyInputs ? [] : shown.map((json, index) => [sources[index], value(json)]);
  const given = Object.entries(inputs ?? {}).map(([name, json]) => [name, [value(json), sourceOf(name)]]);
  return h(
    "div",
    { class: "values" },
    section("Changed since it was last asked", changed, "changed"),
    section("For you to check", labelled),
    section(`What ${capability} will be given`, given),
  );
}

function vote({ by, decision, at, note }) {
  return h("li", {}, badge(decision), " by ", h("bdi", {}, by), ", ", when(at), note && [": ", h("bdi", {}, note)]);
}

function controls(me, { approval_id: id, digest, role, step, votes, forbid_self, requested_by }) {
  const hasRole = role === null || me.roles.includes(role) || me.roles.includes("*");
  if (!me.rights.includes("approve") || !hasRole) {
    return h("p", { class: "muted" }, role === null ? "Your token cannot approve." : `This needs the role ${role}.`);
  }
  const bar =
    (forbid_self && requested_by === me.name && "You asked for this run, so someone else has to approve.") ||
    (votes.some(({ by }) => by === me.name) && "You have approved. It needs someone else too.");

  async function approve(note) {
    const { status } = await post(`approvals/${id}/approve`, { digest, note });
    return status === "pending" ? `Your vote for ${step} is recorded.` : `Approved ${step}.`;
  }
  async function reject(reason) {
    await post(`approvals/${id}/reject`, { digest, reason });
    return `Rejected ${step}.`;
  }
  return h(
    "div",
    { class: "actions", "data-key": "actions" },
    bar && h("p", { class: "muted" }, bar),
    noteField("Note for the audit log"),
    !bar && action("Approve", approve, { class: "primary", "aria-describedby": id }),
    action("Reject", reject, { class: "danger", "aria-describedby": id }),
  );
}
