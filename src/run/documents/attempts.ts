// Folds a trace into the attempts of its steps, in the order in which they began.
import { member, type JsonObject } from "../../util/json.js";
import type { TraceDocument } from "./trace.js";
import type { StepNode } from "./tree.js";

export interface Attempt {
  path: string[];
  frame: number;
  step: string;
  call: number | undefined;
  capability: string;
  status: StepNode["status"];
  /** Counted from 1, within its frame. `passId` is null in format 1. */
  pass: number;
  passId: number | null;
  attempt: number;
  error: { code: string; message: string; reason: string | null } | null;
  /** Why it is suspended, or its outcome is unknown, for as long as that is so. */
  note?: string | undefined;
  hasOutput: boolean;
  reused: boolean;
  startedAt: string;
  endedAt: string | null;
  /** Null unless a handler or a call has reported. */
  ranMs: number | null;
  /** The attempt of the `invoke` whose nested run it is in. */
  caller: Attempt | undefined;
}

function text(detail: JsonObject, key: string): string | null {
  const value = member(detail, key);
  return typeof value === "string" ? value : null;
}

function changesOf({ kind, at, detail }: TraceDocument, attempt: Attempt): Partial<Attempt> {
  const ended = {
    endedAt: attempt.endedAt ?? at,
    ranMs: typeof detail.ran_ms === "number" ? detail.ran_ms : attempt.ranMs,
  };
  switch (kind) {
    case "step_started":
      return { status: "running", passId: typeof detail.pass === "number" ? detail.pass : null };
    case "step_completed":
      return { status: "completed", hasOutput: true, ...ended };
    case "attempt_failed":
    case "retry":
    case "step_failed": {
      // The first error is the step's own. A later one is that of its undo.
      const error = {
        code: text(detail, "code") ?? "",
        message: text(detail, "message") ?? "",
        reason: text(detail, "reason"),
      };
      return { status: "failed", error: attempt.error ?? error, ...ended };
    }
    case "step_skipped":
    case "run_ended":
      return attempt.endedAt ? {} : { status: "skipped", endedAt: at, ranMs: 0 };
    case "step_abandoned":
      return attempt.endedAt ? {} : { status: "abandoned", endedAt: at };
    case "step_deferred":
      return { status: "deferred" };
    case "step_reused":
    case "effect_kept":
    case "event_kept":
      return { reused: true, ranMs: 0 };
    case "event_awaited":
      return { status: "waiting", ranMs: attempt.ranMs ?? 0 };
    case "approval_requested":
    case "delay_started":
      return { status: "waiting" };
    case "outcome_unknown":
      return { status: "waiting", note: `invoq is asking whether it happened, since ${text(detail, "message") ?? ""}` };
    case "run_suspended":
      return { status: "suspended", note: text(detail, "message") ?? "" };
    case "reconciled":
    case "suspension_ended":
    case "flag_raised":
    case "approval_decided":
    case "delay_finished":
    case "invoke_resumed":
      return { status: "running" };
    default:
      return {};
  }
}

export function attemptsIn(trace: TraceDocument[]): Attempt[] {
  const attempts: Attempt[] = [];
  const latest = new Map<string, Attempt>();
  const passes = new Map<string, number>();
  const callers = new Map<number, Attempt>();
  for (const entry of trace) {
    const { kind, at, path, frame_id: frame, step, call, detail } = entry;
    if (step === null) continue;
    const name = `${frame} ${step}`;
    const key = `${name} ${call ?? ""}`;
    const begin = (as: Pick<Attempt, "capability" | "pass" | "passId" | "attempt">): Attempt => {
      const nothingYet = { error: null, hasOutput: false, reused: false, endedAt: null, ranMs: null };
      const attempt: Attempt = {
        ...as,
        path,
        frame,
        step,
        call,
        status: "running",
        startedAt: at,
        caller: callers.get(frame),
        ...nothingYet,
      };
      attempts.push(attempt);
      latest.set(key, attempt);
      passes.set(name, Math.max(as.pass, passes.get(name) ?? 0));
      return attempt;
    };
    let attempt = latest.get(key);
    // A step that was deferred starts again, and that is still the same pass.
    if (["step_started", "step_deferred"].includes(kind) && attempt?.endedAt !== null)
      attempt = begin({
        capability: text(detail, "capability") ?? "",
        pass: (passes.get(name) ?? 0) + 1,
        passId: null,
        attempt: 1,
      });
    if (!attempt) continue;
    const changes = changesOf(entry, attempt);
    if (changes.status) delete attempt.note;
    Object.assign(attempt, changes);
    if (kind === "retry") begin({ ...attempt, attempt: attempt.attempt + 1 });
    if (kind === "invoke_started") callers.set(Number(detail.child), attempt);
  }
  return attempts;
}
