// The replies of the API, for its OpenAPI document. The compiler holds each to the type of what the client returns.
import { z } from "zod";
import type { Refusals } from "../client/approvals.js";
import type { BulkResult } from "../client/bulk.js";
import type { RunChange } from "../client/follow.js";
import type { Overview, Pulse } from "../client/overview.js";
import type { Pause, WorkflowDocument } from "../client/workflows.js";
import type { Thrown } from "../engine/faults.js";
import { RIGHTS } from "../operations/admin/tokens.js";
import { FAILURE_STATUSES } from "../operations/runs/indexes.js";
import type { ApprovalDetail } from "../run/documents/approval.js";
import { ROLLBACK_STATUSES, type CallDocument, type EffectDocument } from "../run/documents/effects.js";
import type { Approval, InboxEntry, RunError, RunSummary } from "../run/documents/notices.js";
import type { RunDocument } from "../run/documents/run.js";
import type { StepDocument } from "../run/documents/steps.js";
import type { TraceDocument } from "../run/documents/trace.js";
import type { StepNode } from "../run/documents/tree.js";
import type { Waiting } from "../run/documents/waiting.js";
import { PRIORITIES, STATUSES } from "../run/run.js";
import type { Json } from "../util/json.js";
import type { Page } from "./paging.js";

export const components = z.registry<{ id: string }>();

function named<Reply>(id: string, schema: z.ZodType<Reply>): z.ZodType<Reply> {
  components.add(schema, { id });
  return schema;
}

function pageOf<Item>(id: string, item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return named(id, z.object({ items: item.array(), next: maybe }));
}

function allOf<Item>(id: string, item: z.ZodType<Item>): z.ZodType<{ items: Item[] }> {
  return named(id, z.object({ items: item.array() }));
}

const [text, texts, maybe] = [z.string(), z.string().array(), z.string().nullable()];
const [whole, flag] = [z.int(), z.boolean()];
const time = z.string().meta({ format: "date-time" });
const json = z.custom<Json>();
const object = z.record(text, json);
const rollbackStatus = z.enum(ROLLBACK_STATUSES).nullable();
const stepStatus = z.enum([
  "running",
  "waiting",
  "deferred",
  "suspended",
  "completed",
  "skipped",
  "failed",
  "abandoned",
]);
const undoAttempts = z.object({ at: time, error: maybe }).array();
const itemCounts = {
  total: whole,
  queued: whole,
  limited: whole,
  suspended: whole,
  active: whole,
  parked: whole,
  completed: whole,
  failed: whole,
  cancelled: whole,
  acted: whole,
};

named("Error", z.object({ error: z.object({ code: text, message: text }) }));
export const health = named("Health", z.object({ status: z.literal("ok") }));
export const openApi = named<object>("OpenApi", z.object({ openapi: text, paths: object }));
export const principal = named(
  "Principal",
  z.object({
    name: text,
    rights: z.enum(RIGHTS).array(),
    roles: texts,
    workflows: texts.nullable(),
    expires_at: time.nullable().optional(),
  }),
);
export const enqueued = named("Enqueued", z.object({ run_id: text, created: flag }));
export const count = named("Count", z.object({ count: whole }));
export const trimmed = named("Trimmed", z.object({ matched: whole, done: whole }));
export const pause = named<Pause>("Pause", z.object({ workflow: text, paused: flag }));
export const bulk = named<BulkResult>(
  "BulkResult",
  z.object({ matched: whole, done: whole, refused: z.object({ run_id: text, message: text }).array() }),
);
export const sentEvent = named(
  "SentEvent",
  z
    .object({ outcome: z.enum(["delivered", "kept", "duplicate"]), run_ids: texts })
    .describe("Beside these, the members of the event as workflows see it."),
);

export const effect = named<EffectDocument>(
  "Effect",
  z.object({
    rollback_id: text,
    run_id: text,
    path: texts,
    step: text,
    capability: text,
    agent_id: maybe,
    status: z.enum(["stands", "undone", "unknown"]),
    side_effects: json.array(),
    has_undo: flag,
    rollback_status: rollbackStatus,
    attempts: undoAttempts,
    note: maybe,
  }),
);
export const effects = pageOf("EffectPage", effect);

export const call = named<CallDocument>(
  "Call",
  z.object({
    call_id: text,
    run_id: text,
    agent_id: text,
    path: texts,
    step: maybe,
    state: z.enum(["pending", "running", "done"]),
    status: z.enum(["success", "failed"]).nullable(),
    result: json,
    error: z.object({ error_code: text, error_message: text, recoverable: flag }).nullable(),
    rollback_status: rollbackStatus,
    rollback: z.object({ rollback_id: text, attempts: undoAttempts, not_rolled_back: json.array() }).nullable(),
    handoff: maybe,
  }),
);

const vote = z.object({
  id: text,
  by: text,
  decision: z.enum(["approved", "rejected"]),
  note: maybe,
  via: text,
  at: time,
});
const approvalShape = z.object({
  approval_id: text,
  run_id: text,
  caller_id: maybe,
  tags: z.record(text, text),
  path: texts,
  step: text,
  capability: text,
  purpose: text,
  shown: json.array(),
  sources: texts,
  inputs: object.nullable(),
  input_sources: z.record(text, text),
  editable: texts,
  edited: object.nullable(),
  rationale: maybe,
  digest: maybe,
  status: z.enum(["blocked", "pending", "approved", "rejected", "expired", "superseded", "withdrawn"]),
  min_approvers: whole,
  role: maybe,
  requested_by: maybe,
  forbid_self: flag,
  votes: vote.array(),
  supersedes: maybe,
  changes: z.object({ path: text, was: json, now: json }).array(),
  created_at: time,
  expires_at: time.nullable(),
});
export const approval = named<Approval>("Approval", approvalShape);
export const approvalDetail = named<ApprovalDetail & { refusals: Refusals }>(
  "ApprovalDetail",
  approvalShape.extend({
    waiting_behind: texts,
    goal: text,
    run_input: object,
    labels: z.record(text, text),
    recheck: z.enum(["pending", "unchanged", "changed", "not_done"]).nullable(),
    step_outcome: z.enum(["completed", "failed", "stopped"]).nullable(),
    asked_again: maybe,
    refusals: z.object({ approve: maybe, reject: maybe }),
  }),
);
export const approvals = pageOf("ApprovalPage", approval);

export const inboxEntry = named<InboxEntry>(
  "InboxEntry",
  z.object({
    id: text,
    kind: z.enum(["alert", "result", "handoff"]),
    severity: z.enum(["info", "error", "critical"]),
    source: z.enum(["agent-invoke", "rollback", "run"]),
    run_id: text,
    call_id: maybe,
    message: text,
    cause: text.optional(),
    needs_person: flag,
    acknowledged: flag,
    acknowledged_by: maybe,
    created_at: time,
    count: whole,
    run_ids: texts,
  }),
);
export const inbox = pageOf("InboxPage", inboxEntry);

const thrown: z.ZodType<Thrown> = named(
  "Thrown",
  z.object({
    name: text,
    message: text,
    code: z.union([text, z.number()]).optional(),
    cause: z.lazy(() => thrown).optional(),
  }),
);
const runError: z.ZodType<RunError> = named(
  "RunError",
  z.object({
    code: text,
    message: text,
    workflow: text,
    step: maybe,
    reason: maybe,
    cause: z.lazy(() => runError.nullable()),
    thrown: thrown.optional(),
  }),
);
const summaryShape = z.object({
  run_id: text,
  id: maybe,
  workflow: text,
  tags: z.record(text, text),
  agent_id: maybe,
  parent: z.object({ run_id: text, index: whole }).nullable(),
  status: z.enum(STATUSES),
  priority: z.enum(PRIORITIES),
  error: runError.nullable(),
  suspension: z.object({ step: text, reason: text, message: text }).optional(),
  unapproved: whole,
  requested_by: maybe,
  retry_of: maybe,
  retried_by: maybe,
  created_at: time,
  ended_at: time.nullable(),
});
export const runs = pageOf("RunPage", named<RunSummary>("RunSummary", summaryShape));

const waits = z.object({ step: maybe });
const waiting = named<Waiting>(
  "Waiting",
  z.union([
    waits.extend({ kind: z.literal("approval"), approval_id: text }),
    waits.extend({ kind: z.literal("event"), event_type: text, correlate: object }),
    waits.extend({ kind: z.literal("time"), until: time }),
    waits.extend({ kind: z.literal("agent"), call_id: text }),
    waits.extend({ kind: z.literal("place"), limit: whole, key: json }),
    waits.extend({ kind: z.literal("items"), ...itemCounts }),
    waits.extend({ kind: z.literal("limit") }),
    waits.extend({ kind: z.literal("paused"), workflow: text }),
    waits.extend({ kind: z.literal("worker"), queue: maybe, reason: maybe }),
    waits.extend({ kind: z.literal("outcome"), message: text }),
    waits.extend({
      kind: z.literal("suspension"),
      id: text,
      reason: text,
      message: text,
      remedy: text,
      input: object.nullable(),
      idempotency_key: maybe,
      until: time.nullable(),
      takes: z.array(z.enum(["output", "not_happened"])),
    }),
    waits.extend({ kind: z.literal("rollback"), rollback_id: text }),
  ]),
);

export const run = named<RunDocument>(
  "Run",
  summaryShape.extend({
    input: object,
    result: z.custom<RunDocument["result"]>().describe("Each step's output, or what the workflow declares or returns."),
    progress: json,
    steps_executed: texts,
    duration: text,
    evidence_anchors: texts,
    success: z
      .object({ criterion: text, met: flag.nullable(), status: z.enum(["met", "not_met", "not_evaluated"]) })
      .array(),
    parked: flag,
    waiting_for: waiting.array(),
    effects: effect.array(),
    rollback_status: rollbackStatus,
    approvals: approval.array(),
    calls: call.array(),
    catalog_version: maybe,
    earlier_requesters: texts,
  }),
);

export const steps = allOf(
  "Steps",
  named<StepDocument>(
    "Step",
    z.object({
      path: texts,
      step: text,
      capability: text,
      status: stepStatus,
      pass: whole,
      attempt: whole,
      input: object.nullable(),
      output: json,
      error: z.object({ code: text, message: text, reason: maybe }).nullable(),
      note: text.optional(),
      reused: flag,
      effects: effect.array(),
      started_at: time,
      ended_at: time.nullable(),
      own_ms: whole.nullable(),
      waited_ms: whole.nullable(),
    }),
  ),
);

const traceEntry = named<TraceDocument>(
  "TraceEntry",
  z.object({
    seq: whole,
    at: time,
    kind: text,
    path: texts,
    frame_id: whole,
    step: maybe,
    call: whole.optional(),
    detail: object,
  }),
);
export const trace = allOf("Trace", traceEntry);

const stepNode: z.ZodType<StepNode> = named(
  "StepNode",
  z.object({
    step: text,
    call: whole.optional(),
    capability: maybe,
    status: stepStatus,
    started_at: time,
    ended_at: time.nullable(),
    attempts: whole,
    earlier_passes: stepStatus.array(),
    pass_id: whole.nullable(),
    note: maybe,
    undo: maybe,
    workflow: maybe,
    children: z.lazy(() => stepNode.array()),
    frame_id: whole.optional(),
  }),
);
export const tree = allOf("Tree", stepNode);

const chunk = z.object({ step: text, execution: text, offset: whole, text });
const progress = summaryShape.extend({ parked: flag, lists: z.object({ step: text, ...itemCounts }).array() });
export const change = named<RunChange["data"]>(
  "RunChange",
  z
    .union([traceEntry, named("TextChunk", chunk), named("RunProgress", progress), run])
    .describe("The data of a `trace`, a `text`, a `run` or an `end` event."),
);

type Listed = Pick<WorkflowDocument, "name" | "catalog_version" | "paused" | "goal" | "risk" | "steps"> & {
  inputs: object[];
  triggers: object[];
};
export const workflows = allOf(
  "Workflows",
  named<Listed>(
    "Workflow",
    z.object({
      name: text,
      catalog_version: text,
      paused: flag,
      goal: text,
      risk: z.enum(["low", "medium", "high"]),
      steps: texts,
      inputs: z.object({ name: text, required: flag }).array(),
      triggers: z.object({ kind: z.enum(["manual", "invoke", "schedule", "event"]) }).array(),
    }),
  ),
);

export const runRefusals = named(
  "RunRefusals",
  z.object({ cancel: maybe, retry: maybe, resume: maybe, rollback: maybe }),
);
export const pulse = named<Pulse>("Pulse", z.object({ version: text, workers: whole }));
export const overview = named<Overview>(
  "Overview",
  z.object({
    findings: z
      .object({ check: text, severity: z.enum(["ok", "warning", "error"]), message: text, fix: maybe })
      .array(),
    workers: z.object({ worker_id: text, host: text, queues: texts, active: whole, concurrency: whole }).array(),
    queues: z.object({ queue: text, waiting: whole, active: whole }).array(),
    failures: z.object({ workflow: text, status: z.enum(FAILURE_STATUSES), reason: maybe, count: whole }).array(),
    suspended: z.object({
      count: whole,
      causes: z
        .object({ workflow: text, reason: text, items: flag, count: whole, run_id: text, message: text })
        .array(),
    }),
    open: z.object({ approvals: whole, rollbacks: whole, inbox: whole }),
  }),
);
