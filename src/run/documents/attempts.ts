// Folds a trace into the attempts of its steps, in the order in which they began. Both `steps.ts` and `tree.ts` show these.
import type { Json } from "../../util/json.js";
import type { TraceDocument } from "./trace.js";

export interface Attempt {
  path: string[];
  frame: number;
  step: string;
  call: number | undefined;
  capability: string;
  status: "running" | "waiting" | "deferred" | "suspended" | "completed" | "skipped" | "failed" | "abandoned";
  /** Counted from 1, within its frame. `passId` is null in format 1. */
  pass: number;
  passId: number | null;
  attempt: number;
  error: { code: string; message: string; reason: string | null } | null;
  /** Why it is suspended, or its outcome is unknown, for as long as that is so. */
  note?: string | undefined;
  /** Why it is as it is, whatever its status. */
  remark: string | null;
  /** What became of its undo. */
  undo: string | null;
  hasOutput: boolean;
  reused: boolean;
  startedAt: string;
  endedAt: string | null;
  /** Null while another attempt may follow. */
  passEndedAt: string | null;
  /** Null unless a handler or a call has reported. */
  ranMs: number | null;
  nested?: { workflow: string; frame: number };
  /** The attempt of the `invoke` whose nested run it is in. */
  caller: Attempt | undefined;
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

function changesOf({ kind, at, detail }: TraceDocument, attempt: Attempt): Partial<Attempt> {
  const { remark, endedAt } = attempt;
  const [code, message] = [text(detail.code), text(detail.message)];
  const ended = { endedAt: endedAt ?? at, ranMs: typeof detail.ran_ms === "number" ? detail.ran_ms : attempt.ranMs };
  // The first error is the step's own. A later one is that of its undo.
  const error = attempt.error ?? { code, message, reason: typeof detail.reason === "string" ? detail.reason : null };
  const skipped = { status: "skipped", endedAt: at, passEndedAt: at, ranMs: 0 } as const;
  switch (kind) {
    case "step_started":
      return { status: "running", passId: typeof detail.pass === "number" ? detail.pass : null, remark: null };
    case "step_completed": {
      const stays = /^(approved|reused|received|happened|\d+ (of \d+ )?items)/.test(remark ?? "");
      return { status: "completed", hasOutput: true, ...ended, passEndedAt: at, remark: stays ? remark : null };
    }
    case "attempt_failed":
      return { status: "failed", error, ...ended };
    case "retry":
      return { status: "failed", error, ...ended, remark: `retrying after ${message}` };
    case "step_failed": {
      const first = detail.cause ? `${text(detail.cause)}; then ` : "";
      return { status: "failed", error, ...ended, passEndedAt: at, remark: `${first}${code}: ${message}` };
    }
    case "step_skipped":
      return { ...skipped, remark: text(detail.reason) };
    case "run_ended":
      return endedAt ? {} : { ...skipped, remark: "a gate ended the workflow here" };
    case "step_abandoned":
      return endedAt ? { passEndedAt: at } : { status: "abandoned", endedAt: at, passEndedAt: at, remark: null };
    case "step_deferred":
      return { status: "deferred", remark: text(detail.reason) };
    case "step_reused":
      return { reused: true, ranMs: 0, remark: "reused from the run before" };
    case "effect_kept":
      return { reused: true, ranMs: 0, remark: "reused, since its effect stands" };
    case "event_kept":
      return { reused: true, ranMs: 0, remark: "reused, since its event has come already" };
    case "event_awaited":
      return {
        status: "waiting",
        ranMs: attempt.ranMs ?? 0,
        remark: `for an event of type ${text(detail.event_type)}`,
      };
    case "message_awaited":
      return { status: "waiting", ranMs: 0, remark: `for a message: ${[detail.types].flat().map(text).join(", ")}` };
    case "message_received":
      return { ranMs: 0, remark: `received ${text(detail.type)} from ${text(detail.sender)}` };
    case "approval_requested":
      return { status: "waiting", remark: "for approval" };
    case "approval_decided": {
      const approvers = [detail.approvers].flat().map(text).join(", ");
      return { status: "running", remark: detail.valid === true ? `approved by ${approvers}` : remark };
    }
    case "approval_waived":
      return { remark: `approved without asking, since ${text(detail.unless)}` };
    case "delay_started":
      return { status: "waiting", remark: `until ${new Date(Number(detail.until)).toISOString()}` };
    case "outcome_unknown": {
      const doubt = `whether it happened, since ${message}`;
      return { status: "waiting", note: `invoq is asking ${doubt}`, remark: `to learn ${doubt}` };
    }
    case "reconciled":
      if (detail.outcome !== "happened") return { status: "running", remark: "it had not happened" };
      // What a person has said is in the entry before.
      return { status: "running", remark: remark?.startsWith("happened") ? remark : "happened, as was learnt later" };
    case "run_suspended":
      return { status: "suspended", note: message, remark: message };
    case "suspension_ended": {
      const how = detail.outcome === "happened" ? "happened, says" : "resumed by";
      return { status: "running", remark: `${how} ${text(detail.by)}` };
    }
    case "flag_raised":
    case "delay_finished":
    case "invoke_resumed":
      return { status: "running", remark: null };
    case "invoke_started":
      return { nested: { workflow: text(detail.workflow), frame: Number(detail.child) } };
    case "items_started":
      return { remark: `${text(detail.total)} items of ${text(detail.workflow)}` };
    case "items_finished":
      return { remark: progressLine(detail) };
    case "progress":
      return { remark: text(detail.progress) };
    case "undo_finished":
      return { undo: text(detail.status) };
    default:
      return {};
  }
}

const NOTHING_YET = { error: null, hasOutput: false, reused: false, endedAt: null, passEndedAt: null, ranMs: null };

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
    const begin = (as: Pick<Attempt, "capability" | "pass" | "passId" | "attempt" | "remark" | "undo">): Attempt => {
      const place = { path, frame, step, call, caller: callers.get(frame) };
      const attempt: Attempt = { ...as, ...place, ...NOTHING_YET, status: "running", startedAt: at };
      attempts.push(attempt);
      latest.set(key, attempt);
      passes.set(name, Math.max(as.pass, passes.get(name) ?? 0));
      return attempt;
    };
    let attempt = latest.get(key);
    // A step that was deferred starts again, and that is still the same pass.
    if (["step_started", "step_deferred"].includes(kind) && attempt?.endedAt !== null) {
      const pass = (passes.get(name) ?? 0) + 1;
      attempt = begin({
        capability: text(detail.capability),
        pass,
        passId: null,
        attempt: 1,
        remark: null,
        undo: null,
      });
    }
    if (!attempt) continue;
    const changes = changesOf(entry, attempt);
    if (changes.status) delete attempt.note;
    Object.assign(attempt, changes);
    if (kind === "retry") begin({ ...attempt, attempt: attempt.attempt + 1 });
    if (changes.nested) callers.set(changes.nested.frame, attempt);
  }
  return attempts;
}
