import { get, post } from "./api.js";
import { h } from "./dom.js";
import { action, badge, empty, facts, place, span, toneOf, value, when } from "./parts.js";
import { nameOf } from "./runs.js";

const TRACE_ENTRIES = 500;

export function runPage({ id }) {
  return async () => {
    const [run, tree, trace] = await Promise.all(["", "/tree", "/trace"].map((part) => get(`runs/${id}${part}`)));
    const { status, error, ended_at, waiting_for, effects, result } = run;
    return [
      h("div", { class: "title" }, h("h1", {}, nameOf(run), " ", badge(status)), !ended_at && cancelButton(run)),
      facts({
        Run: h("code", {}, run.run_id),
        Key: run.id,
        Asked: [when(run.created_at), run.requested_by && [" by ", h("bdi", {}, run.requested_by)]],
        [ended_at ? "Took" : "So far"]: span(parseInt(run.duration)),
        Rollback: run.rollback_status?.replaceAll("_", " "),
      }),
      error && h("p", { class: "banner bad" }, `${error.code}: ${error.message}`),
      waiting_for.map((wait) => h("p", { class: "banner wait" }, wait.step ?? "The run", " waits for ", awaited(wait))),
      h("h2", {}, "Steps"),
      tree.items.length > 0
        ? h("div", { class: "tree" }, steps(tree.items, scaleOf(run, trace.items)))
        : empty("No step has started."),
      effects.length > 0 && [
        h("h2", {}, "Effects"),
        h("ul", { class: "list", "data-key": "effects" }, effects.map(effect)),
      ],
      Object.keys(result).length > 0 && folded("Outputs", value(result)),
      trace.items.length > 0 && folded("Trace", entries(trace.items)),
    ];
  };
}

function cancelButton({ run_id }) {
  async function cancel() {
    if (!window.confirm("Cancel this run, its nested runs and whatever they have in flight?")) return null;
    await post(`runs/${run_id}/cancel`);
    return "The run is cancelled.";
  }
  return action("Cancel run", cancel, { class: "danger" });
}

function awaited(wait) {
  switch (wait.kind) {
    case "approval":
      return h("a", { href: `#/approvals/${wait.approval_id}` }, "an approval");
    case "rollback":
      return h("a", { href: "#/rollbacks" }, "a person to retry or resolve its rollback");
    case "event":
      return `an event of type ${wait.event_type}`;
    case "time":
      return ["its time, ", when(wait.until)];
    case "agent":
      return `the result of ${wait.call_id}`;
    case "worker":
      return wait.reason ? `a worker: ${wait.reason}` : "a worker";
    default:
      return wait.kind;
  }
}

/** The stretch of time that the bars are drawn on, by the server's clock. */
function scaleOf({ duration, ended_at }, trace) {
  const start = Date.parse(trace[0].at);
  return { start, end: start + Math.max(parseInt(duration), 1), ended: ended_at !== null };
}

function steps(nodes, scale) {
  const items = nodes.map((node) =>
    h("li", { "data-key": node.step }, step(node, scale), node.children.length > 0 && steps(node.children, scale)),
  );
  return h("ol", {}, items);
}

function step(node, { start, end, ended }) {
  const { workflow, capability, attempts, undo, note } = node;
  const status = ended && node.status === "deferred" ? "skipped" : node.status;
  const from = Date.parse(node.started_at);
  const to = node.ended_at ? Date.parse(node.ended_at) : Math.max(end, from);
  const percent = (ms) => (100 * ms) / (end - start);
  const bar = { x: `${Math.min(percent(from - start), 99)}%`, width: `${Math.max(percent(to - from), 1)}%` };
  const remarks = [
    workflow ? `invoke ${workflow}` : capability,
    attempts > 1 && `${attempts} attempts`,
    note,
    undo && `undo ${undo}`,
  ];
  return h(
    "div",
    { class: "step" },
    h("div", {}, h("strong", {}, node.step), " ", badge(status), h("small", {}, remarks.filter(Boolean).join(" · "))),
    h(
      "svg",
      { class: toneOf(status), "aria-hidden": "true" },
      status !== "skipped" && h("rect", { ...bar, height: "100%", rx: 3 }),
    ),
    h("span", { class: "muted" }, status !== "skipped" && span(to - from)),
  );
}

function effect({ path, step, agent_id, status }) {
  return h(
    "li",
    { class: "effect" },
    h("span", {}, path.length > 0 ? place(...path, step) : `agent ${agent_id}`),
    badge(status),
  );
}

function entries(trace) {
  const left = trace.length - TRACE_ENTRIES;
  const items = trace
    .slice(-TRACE_ENTRIES)
    .map(({ seq, at, kind, path, step, detail }) =>
      h(
        "li",
        { "data-key": seq },
        h("time", { class: "muted", datetime: at }, `+${span(Date.parse(at) - Date.parse(trace[0].at))}`),
        h(
          "div",
          {},
          h("strong", {}, kind.replaceAll("_", " ")),
          " ",
          place(...path, step),
          h("small", {}, JSON.stringify(detail)),
        ),
      ),
    );
  return [
    left > 0 && h("p", { class: "muted" }, `"invoq runs trace" has the ${left} entries before these.`),
    h("ol", { class: "trace" }, items),
  ];
}

function folded(title, content) {
  return h("details", { "data-key": title }, h("summary", {}, title), content);
}
