// The tree of steps and nested runs that people look at.
import { ROOT_FRAME } from "../../engine/state.js";
import { groupBy } from "../../util/arrays.js";
import { attemptsIn, type Attempt } from "./attempts.js";
import type { TraceDocument } from "./trace.js";

export interface StepNode {
  step: string;
  /** As in the trace. */
  call?: number | undefined;
  capability: string | null;
  status: Attempt["status"];
  started_at: string;
  ended_at: string | null;
  /** Retries and loops both count. The rest describes the latest. */
  attempts: number;
  /** How each pass before the latest ended. */
  earlier_passes: Attempt["status"][];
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

export function treeOf(trace: TraceDocument[]): StepNode[] {
  const byFrame = groupBy(attemptsIn(trace), ({ frame }) => frame);
  const nodesOf = (frame: number): StepNode[] =>
    [...groupBy(byFrame.get(frame) ?? [], ({ call, step }) => call ?? step).values()].flatMap(nodeOf);

  const nodeOf = (attempts: Attempt[]): StepNode[] => {
    const latest = attempts.at(-1);
    if (!latest) return [];
    const { step, call, capability, status, pass, passEndedAt, nested } = latest;
    const earlier = attempts.filter((other) => other.pass !== pass && other.passEndedAt !== null);
    return [
      {
        step,
        ...(call !== undefined && { call }),
        capability,
        status: status === "failed" && passEndedAt === null ? "running" : status,
        started_at: (attempts.find((other) => other.pass === pass) ?? latest).startedAt,
        ended_at: passEndedAt,
        attempts: attempts.length,
        earlier_passes: earlier.map(({ status }) => status),
        pass_id: latest.passId,
        note: latest.remark,
        undo: latest.undo,
        workflow: nested?.workflow ?? null,
        children: nested ? nodesOf(nested.frame) : [],
        ...(nested && { frame_id: nested.frame }),
      },
    ];
  };
  return nodesOf(ROOT_FRAME);
}
