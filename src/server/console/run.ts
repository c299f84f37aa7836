import type { EffectDocument } from "../../run/documents/effects.js";
import type { TraceDocument } from "../../run/documents/trace.js";
import type { StepNode } from "../../run/documents/tree.js";
import type { Waiting } from "../../run/documents/waiting.js";
import { request } from "./api.js";
import { h, svg, type Child } from "./dom.js";
import { action, asked, badge, empty, facts, place, span, toneOf, value, when, type Visit } from "./parts.js";
import { nameOf } from "./runs.js";

const TRACE_ENTRIES = 500;

/** The stretch of time that the bars are drawn on, by the server's clock. */
type Scale = { start: number; end: number; ended: boolean };

export async function runPage({ id }: Visit): Promise<Child> {
  const [run, { items: tree }, { items: trace }] = await Promise.all([
    request("GET runs/:id", { id }),
    request("GET runs/:id/tree", { id }),
    request("GET runs/:id/trace", { id }),
  ]);
  const { status, error, ended_at, waiting_for, effects, result } = run;
  // The trace may have been read just before the run started, and the tree just after.
  const start = Date.parse(trace[0]?.at ?? run.created_at);
  const scale = { start, end: start + Math.max(parseInt(run.duration), 1), ended: ended_at !== null };
  return [
    h("div", { class: "title" }, h("h1", {}, nameOf(run), " ", badge(status)), !ended_at && cancelButton(run.run_id)),
    facts({
      Run: h("code", {}, run.run_id),
      Key: run.id,
      Asked: asked(run),
      [ended_at ? "Took" : "So far"]: span(parseInt(run.duration)),
      Rollback: run.rollback_status?.replaceAll("_", " "),
    }),
    error && h("p", { class: "banner bad" }, `${error.code}: ${error.message}`),
    waiting_for.map((wait) => h("p", { class: "banner wait" }, wait.step ?? "The run", " waits for ", awaited(wait))),
    h("h2", {}, "Steps"),
    tree.length > 0 ? h("div", { class: "tree" }, steps(tree, scale)) : empty("No step has started."),
    effects.length > 0 && [
      h("h2", {}, "Effects"),
      h("ul", { class: "list", "data-key": "effects" }, effects.map(effect)),
    ],
    Object.keys(result).length > 0 && folded("Outputs", value(result)),
    trace.length > 0 && folded("Trace", entries(trace, start)),
  ];
}

function cancelButton(id: string): Child {
  async function cancel(): Promise<string | null> {
    if (!window.confirm("Cancel this run, its nested runs and whatever they have in flight?")) return null;
    await request("POST runs/:id/cancel", { id });
    return "The run is cancelled.";
  }
  return action("Cancel run", cancel, { class: "danger" });
}

function awaited(wait: Waiting): Child {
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
    case "place":
      return `one of ${wait.limit} slots`;
    case "paused":
      return `'${wait.workflow}' to be resumed`;
    case "limit":
      return "the limits of its handler or agent";
    case "items":
      return `its ${wait.total} items`;
  }
}

function steps(nodes: StepNode[], scale: Scale): Child {
  const items = nodes.map((node) =>
    h("li", { "data-key": node.step }, step(node, scale), node.children.length > 0 && steps(node.children, scale)),
  );
  return h("ol", {}, items);
}

function step(node: StepNode, { start, end, ended }: Scale): Child {
  const { workflow, capability, attempts, undo, note } = node;
  const status = ended && node.status === "deferred" ? "skipped" : node.status;
  const from = Date.parse(node.started_at);
  const to = node.ended_at ? Date.parse(node.ended_at) : Math.max(end, from);
  const percent = (ms: number): number => (100 * ms) / (end - start);
  const extent = { x: `${Math.min(percent(from - start), 99)}%`, width: `${Math.max(percent(to - from), 1)}%` };
  const bar = status !== "skipped" && svg("rect", { ...extent, height: "100%", rx: 3 });
  const work = workflow ? `invoke ${workflow}` : capability;
  const remarks = [work, attempts > 1 && `${attempts} attempts`, note, undo && `undo ${undo}`];
  return h(
    "div",
    { class: "step" },
    h("div", {}, h("strong", {}, node.step), " ", badge(status), h("small", {}, remarks.filter(Boolean).join(" · "))),
    svg("svg", { class: toneOf(status), "aria-hidden": "true" }, bar),
    h("span", { class: "muted" }, bar && span(to - from)),
  );
}

function effect({ path, step, agent_id, status }: EffectDocument): Child {
  const name = path.length > 0 ? place(...path, step) : ["agent ", agent_id];
  return h("li", { class: "effect" }, h("span", {}, name), badge(status));
}

function entries(trace: TraceDocument[], start: number): Child {
  const left = trace.length - TRACE_ENTRIES;
  const items = trace.slice(-TRACE_ENTRIES).map(({ seq, at, kind, path, step, detail }) => {
    const time = h("time", { class: "muted", datetime: at }, `+${span(Date.parse(at) - start)}`);
    const title = [h("strong", {}, kind.replaceAll("_", " ")), " ", place(...path, step)];
    return h("li", { "data-key": seq }, time, h("div", {}, title, h("small", {}, JSON.stringify(detail))));
  });
  const rest = left > 0 && h("p", { class: "muted" }, `"invoq runs trace" has the ${left} entries before these.`);
  return [rest, h("ol", { class: "trace" }, items)];
}

function folded(title: string, content: Child): Child {
  return h("details", { "data-key": title }, h("summary", {}, title), content);
}
