// Folds a trace into the tree of steps and nested runs that people look at.
import { ROOT_FRAME } from "../../engine/state.js";
import type { Json } from "../../util/json.js";
import type { TraceDocument } from "./trace.js";

export interface StepNode {
  step: string;
  /** As in the trace. */
  call?: number | undefined;
  capability: string | null;
  status: "running" | "waiting" | "deferred" | "suspended" | "completed" | "skipped" | "failed" | "abandoned";
  started_at: string;
  ended_at: string | null;
  /** Retries and loops both count. The rest describes the latest. */
  attempts: number;
  /** How each pass before the latest ended. */
  earlier_passes: StepNode["status"][];
  /** Of the latest pass. Null in format 1. */
  pass_id: number | null;
  /** Why it is as it is. */
  note: string | null;
  /** What became of its undo. */
  undo: string | null;
  /** The workflow that it invoked, and that run's steps. */
  workflow: string | null;
  children: StepNode[];
  /** Theirs in the trace. */
  frame_id?: number;
}

function text(value: Json | undefined): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}

/** Such as `497 of 500 items completed, 2 failed, 1 parked`. */
export function progressLine(counts: Record<string, Json | undefined>): string {
  const others = ["failed", "cancelled", "suspended", "active", "parked", "queued", "limited"].filter(
    (status) => counts[status],
  );
  return [
    `${text(counts.completed)} of ${text(counts.total)} items completed`,
    ...others.map((status) => `${text(counts[status])} ${status}`),
  ].join(", ");
}

/** What an entry changes about its step. */
function changesOf({ kind, at, detail }: TraceDocument, node: StepNode): Partial<StepNode> {
  switch (kind) {
    case "step_started":
      return {
        ...newNode(node.step, at),
        capability: text(detail.capability),
        attempts: node.status === "deferred" ? Math.max(node.attempts, 1) : node.attempts + 1,
        earlier_passes: node.ended_at ? [...node.earlier_passes, node.status] : node.earlier_passes,
        pass_id: typeof detail.pass === "number" ? detail.pass : null,
      };
    case "step_completed":
      return {
        status: "completed",
        ended_at: at,
        note: /^(approved|reused|happened|\d+ (of \d+ )?items)/.test(node.note ?? "") ? node.note : null,
      };
    case "step_reused":
      return { note: "reused from the run before" };
    case "effect_kept":
      return { note: "reused, since its effect stands" };
    case "event_kept":
      return { note: "reused, since its event has come already" };
    case "step_skipped":
      return { status: "skipped", ended_at: at, note: text(detail.reason) };
    case "step_deferred":
      return { status: "deferred", capability: text(detail.capability), note: text(detail.reason) };
    case "step_failed": {
      const first = detail.cause ? `${text(detail.cause)}; then ` : "";
      return { status: "failed", ended_at: at, note: `${first}${text(detail.code)}: ${text(detail.message)}` };
    }
    case "step_abandoned":
      return { status: "abandoned", ended_at: at, note: null };
    case "run_ended":
      return node.ended_at ? {} : { status: "skipped", ended_at: at, note: "a gate ended the workflow here" };
    case "retry":
      return { status: "running", attempts: node.attempts + 1, note: `retrying after ${text(detail.message)}` };
    case "approval_requested":
      return { status: "waiting", note: "for approval" };
    case "approval_decided":
      return detail.valid === true
        ? { status: "running", note: `approved by ${[detail.approvers].flat().map(text).join(", ")}` }
        : {};
    case "delay_started":
      return { status: "waiting", note: `until ${new Date(Number(detail.until)).toISOString()}` };
    case "event_awaited":
      return { status: "waiting", note: `for an event of type ${text(detail.event_type)}` };
    case "delay_finished":
    case "invoke_resumed":
      return { status: "running", note: null };
    case "outcome_unknown":
      return { status: "waiting", note: `to learn whether it happened, since ${text(detail.message)}` };
    case "reconciled":
      // What a person has said is in the entry before.
      if (detail.outcome !== "happened") return { status: "running", note: "it had not happened" };
      return {
        status: "running",
        note: node.note?.startsWith("happened") ? node.note : "happened, as was learnt later",
      };
    case "run_suspended":
      return { status: "suspended", note: text(detail.message) };
    case "suspension_ended": {
      const by = text(detail.by);
      return { status: "running", note: detail.outcome === "happened" ? `happened, says ${by}` : `resumed by ${by}` };
    }
    case "flag_raised":
      return { status: "running", note: null };
    case "items_started":
      return { note: `${text(detail.total)} items of ${text(detail.workflow)}` };
    case "items_finished":
      return { note: progressLine(detail) };
    case "approval_waived":
      return { note: `approved without asking, since ${text(detail.unless)}` };
    case "progress":
      return { note: text(detail.progress) };
    case "undo_finished":
      return { undo: text(detail.status) };
    default:
      return {};
  }
}

function newNode(step: string, at: string): StepNode {
  const unknown = { capability: null, ended_at: null, note: null, undo: null, workflow: null, pass_id: null };
  return { step, status: "running", started_at: at, attempts: 0, earlier_passes: [], children: [], ...unknown };
}

export function treeOf(trace: TraceDocument[]): StepNode[] {
  const root: StepNode[] = [];
  const frames = new Map([[ROOT_FRAME, { nodes: root, byStep: new Map<string | number, StepNode>() }]]);
  for (const entry of trace) {
    const { step, call, at, kind, detail } = entry;
    const frame = frames.get(entry.frame_id);
    if (!frame || step === null) continue;
    let node = frame.byStep.get(call ?? step);
    if (!node) {
      frame.byStep.set(call ?? step, (node = { ...newNode(step, at), ...(call !== undefined && { call }) }));
      frame.nodes.push(node);
    }
    Object.assign(node, changesOf(entry, node));
    if (kind === "invoke_started") {
      node.workflow = text(detail.workflow);
      node.children = [];
      node.frame_id = Number(detail.child);
      frames.set(node.frame_id, { nodes: node.children, byStep: new Map() });
    }
  }
  return root;
}
