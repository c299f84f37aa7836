// A run for people: its tree, why it is waiting, and what to type next.
import type { Thrown } from "../engine/faults.js";
import type { Approval, RunError } from "../run/documents/notices.js";
import type { RunDocument } from "../run/documents/run.js";
import type { TraceDocument } from "../run/documents/trace.js";
import { progressLine } from "../run/documents/attempts.js";
import type { StepNode } from "../run/documents/tree.js";
import type { Waiting } from "../run/documents/waiting.js";
import type { Tags } from "../run/run.js";
import { isObject } from "../util/json.js";
import {
  columns,
  fields,
  indent,
  inert,
  inertJson,
  paint,
  paintStatus,
  paragraphs,
  place,
  shellWord,
  shortJson,
  span,
} from "./terminal.js";

const MARKS = {
  completed: "✓",
  failed: "✗",
  skipped: "–",
  abandoned: "–",
  running: "▸",
  waiting: "…",
  deferred: "…",
  suspended: "!",
};
const UNDO_NOTES: Record<string, string> = {
  completed: "undone",
  restored: "restored from a checkpoint",
  resolved: "resolved by hand",
  unavailable: "cannot be undone",
  held: "undo held",
  failed: "undo failed",
};

export function renderRun(run: RunDocument, tree: StepNode[]): string {
  const { run_id, workflow, status, duration, error, effects, success } = run;
  const heading = `${paint("bold", inert(workflow))}  ${paintStatus(status)}  ${span(parseInt(duration))}  ${paint("dim", run_id)}`;
  // What is under way has no outcome yet, which is not the same as one that was lost.
  const blocked = run.waiting_for.flatMap(({ kind, step }) =>
    kind === "suspension" || kind === "outcome" ? step : [],
  );
  const settled = effects.filter(
    (effect) =>
      run.ended_at !== null || effect.status !== "unknown" || effect.rollback_status || blocked.includes(effect.step),
  );
  const effectRows = settled.map((effect) => [paintStatus(effect.status), place(effect.path, effect.step)]);
  const denied = run.approvals.filter(({ status }) => status === "rejected" || status === "expired").map(renderDenial);
  const criteria = success.map(({ status, criterion }) => [status.replace("_", " "), inert(criterion)]);
  const unread = run.unread_messages.map(({ type, sender, data }) => [inert(type), inert(sender), shortJson(data)]);
  const about = fields([
    ["Item", run.parent && `${run.parent.index} of ${run.parent.run_id}`],
    ["Retry of", run.retry_of],
    ["Continues", run.continued_from],
    ["Tags", renderTags(run.tags)],
    ["Input", Object.keys(run.input).length > 0 && shortJson(run.input)],
    ["Progress", run.progress !== null && shortJson(run.progress)],
    ["Result", status === "completed" && !isOnlyOutputs(run) && shortJson(run.result)],
  ]);
  return paragraphs(
    [heading, ...(about ? [about] : []), ...(tree.length > 0 ? [renderTree(tree, run)] : [])].join("\n"),
    error && renderError(error),
    error?.reason === "rollback_failed" && run.rollback_status === "completed" && "The undo has succeeded since.",
    denied.length > 0 && `Not approved\n${indent(columns(denied))}`,
    settled.length > 0 && `Effects\n${indent(columns(effectRows))}`,
    success.length > 0 && status === "completed" && `Success\n${indent(columns(criteria))}`,
    unread.length > 0 && `Unread messages\n${indent(columns(unread))}`,
    ...renderWaits(run),
    ...adviceOn(run),
  );
}

function renderDenial({ path, step, status, votes }: Approval): string[] {
  const vote = votes.find(({ decision }) => decision === "rejected");
  const why = vote ? ` by ${vote.by}${vote.note ? `: ${vote.note}` : ""}` : "";
  return [place(path, step), paintStatus(status) + inert(why)];
}

/** `runs steps` shows those. */
function isOnlyOutputs({ result, steps_executed }: RunDocument): boolean {
  return (
    isObject(result) && Object.keys(result).every((name) => steps_executed.includes(name) && isObject(result[name]))
  );
}

export function renderTags(tags: Tags): string {
  const pairs = Object.entries(tags).map((tag) => tag.join("="));
  return inert(pairs.join(" "));
}

/** With the first cause, unless the message quotes that. */
function renderError(error: RunError): string {
  let first = error;
  while (first.cause) first = first.cause;
  const cause = error.message.includes(first.message)
    ? ""
    : `\nFirst ${first.code} in ${place([first.workflow], first.step)}: ${inert(first.message)}`;
  return `${paint("red", "Error")} ${error.code}: ${inert(error.message)}${cause}${renderThrown(first.thrown)}`;
}

/** The error's own message has been said. */
function renderThrown(thrown: Thrown | undefined, isCause = false): string {
  if (!thrown) return "";
  const name = thrown.code === undefined ? thrown.name : `${thrown.name} (${thrown.code})`;
  const line = isCause ? `Caused by ${name}: ${thrown.message}` : `Thrown as ${name}`;
  return `\n${indent(inert(line))}${renderThrown(thrown.cause, true)}`;
}

function adviceOn(run: RunDocument): string[] {
  const { run_id, status, parent, ended_at, rollback_status, waiting_for, retried_by } = run;
  if (retried_by) return [`It has been retried:\n  invoq runs show ${retried_by}`];
  if (run.continued_as) return [`It has continued as new:\n  invoq runs show ${run.continued_as}`];
  const canRetry = status === "failed" && parent === null && waiting_for.length === 0;
  return [
    ...(ended_at && rollback_status === "held" ? [`To undo what stands:\n  invoq runs rollback ${run_id}`] : []),
    ...(canRetry ? [`To go on from the step that failed:\n  invoq runs retry ${run_id}`] : []),
  ];
}

type Standing = Pick<RunDocument, "status" | "ended_at">;

/** @param run Unless it is under way. */
export function renderTree(tree: StepNode[], run?: Standing): string {
  return columns(rowsOf(tree, "", run));
}

/** The trace does not say what a run's end, or a suspension further down, means for a step. */
function asItStands(node: StepNode, run: Standing | undefined): StepNode {
  if (run?.ended_at && node.status === "deferred") return { ...node, status: "skipped", note: "the run ended first" };
  return run?.status === "suspended" && node.status === "running" ? { ...node, status: "waiting" } : node;
}

function rowsOf(nodes: StepNode[], lead: string, run: Standing | undefined): string[][] {
  return nodes.flatMap((written, index) => {
    const node = asItStands(written, run);
    const last = index === nodes.length - 1;
    const { step, status, capability, workflow, started_at, ended_at, attempts, earlier_passes, undo, note } = node;
    const passes = [...earlier_passes, status];
    // A nested run's own steps say what went wrong in it.
    const isExplained = status === "failed" && node.children.some((child) => child.status === "failed");
    const notes = [
      passes.length > 1 ? renderPasses(passes) : !["completed", "failed", "deferred"].includes(status) && status,
      attempts > passes.length && `${attempts} attempts`,
      undo && (UNDO_NOTES[undo] ?? undo),
      !isExplained && note,
    ];
    const row = [
      `${paint("dim", lead + (last ? "└─" : "├─"))} ${paintStatus(status, MARKS[status])} ${inert(step)}`,
      paint("dim", inert(workflow === null ? (capability ?? "") : `invoke ${workflow}`)),
      ended_at && status !== "skipped" ? span(Date.parse(ended_at) - Date.parse(started_at)) : "",
      inert(notes.filter(Boolean).join("; ")),
    ];
    return [row, ...rowsOf(node.children, lead + (last ? "   " : "│  "), run)];
  });
}

/** Such as `3 passes: 2 completed, 1 skipped`. */
function renderPasses(passes: string[]): string {
  const counts = [...new Set(passes)].map((status) => `${passes.filter((one) => one === status).length} ${status}`);
  return `${passes.length} passes: ${counts.join(", ")}`;
}

export function renderWaits(run: RunDocument): string[] {
  return run.waiting_for.map((waiting) => renderWaiting(waiting, run));
}

function renderWaiting(waiting: Waiting, { run_id: runId, waiting_for }: RunDocument): string {
  const who = waiting.step === null ? "The run" : `'${inert(waiting.step)}'`;
  switch (waiting.kind) {
    case "approval":
      return `${who} waits for approval:\n  invoq approvals show ${waiting.approval_id}\n  invoq approvals approve ${waiting.approval_id}`;
    case "event":
      return `${who} waits for an event:\n  invoq events send ${shellWord(inert(waiting.event_type))} --data ${shellWord(inertJson(waiting.correlate))}`;
    case "message": {
      const types = waiting.types.map((type) => `\n  invoq runs send ${runId} ${shellWord(inert(type))} --data JSON`);
      return `${who} waits for a message${waiting.until ? ` until ${waiting.until}` : ""}:${types.join("")}`;
    }
    case "place":
      return `${who} waits for one of ${waiting.limit} slots${waiting.key === null ? "" : ` for the key ${inertJson(waiting.key)}`}.`;
    case "paused":
      return `${who} waits, since '${inert(waiting.workflow)}' is paused:\n  invoq workflows resume ${shellWord(inert(waiting.workflow))}`;
    case "limit":
      return `${who} waits for the concurrency or the rate limit of its handler or agent.`;
    case "items":
      return [
        `${who}: ${progressLine(waiting)}`,
        ...(waiting.parked > 0 ? ["invoq approvals list"] : []),
        ...(waiting.suspended > 0
          ? [`invoq runs list --parent ${runId} --status suspended`, `invoq runs resume ${runId}`]
          : []),
      ].join("\n  ");
    case "time":
      return `${who} waits until ${waiting.until}.`;
    case "agent":
      return `${who} waits for its agent's result:\n  invoq agent complete ${waiting.call_id} --result JSON`;
    case "worker":
      return `${who} waits for a worker${waiting.reason ? `: ${inert(waiting.reason)}.` : ". To start one:\n  invoq worker"}`;
    case "outcome":
      return `${who} may have acted, and invoq is asking whether it has: ${inert(waiting.message).replace(/\.$/, "")}.`;
    case "suspension": {
      const { id, message, remedy, input, idempotency_key } = waiting;
      const about = fields([
        ["Input", input && Object.keys(input).length > 0 && shortJson(input)],
        ["Key", idempotency_key && inert(idempotency_key)],
      ]);
      const isAlone = waiting_for.filter(({ kind }) => kind === "suspension").length === 1;
      return [
        `${who} is suspended: ${inert(message).replace(/\.$/, "")}.`,
        ...(about ? [indent(about)] : []),
        `All that the run did stands. ${inert(remedy)}.`,
        ...(isAlone ? [] : [`To resume only this step, add --step ${shellWord(inert(id))}.`]),
      ].join("\n");
    }
    case "rollback":
      return `${who} could not be undone:\n  invoq rollbacks retry ${waiting.rollback_id}\n  invoq rollbacks resolve ${waiting.rollback_id} --note TEXT`;
  }
}

export function renderTrace(trace: TraceDocument[]): string {
  const details = ({ detail }: TraceDocument): string => (Object.keys(detail).length > 0 ? inertJson(detail) : "");
  return columns(
    trace.map((entry) => [paint("dim", entry.at), entry.kind, place(entry.path, entry.step), details(entry)]),
  );
}
