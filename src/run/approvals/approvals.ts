// The approval queue. An item is bound to the values that it shows and those that the step will act on, so a
// change to either makes a new item, and no vote carries over.
import type { ActionOf } from "../../engine/actions.js";
import { answer, lapse } from "../../engine/answer.js";
import { Table } from "../../engine/cells.js";
import type { At } from "../../engine/machine.js";
import { records } from "../../engine/records.js";
import { resume } from "../../engine/resume.js";
import { questions, slot, stepInputs, type Frame } from "../../engine/state.js";
import type { Step } from "../../language/model.js";
import { originOf } from "../../language/origin.js";
import { differences, type Difference } from "../../util/difference.js";
import { digest } from "../../util/digest.js";
import type { Json, JsonObject } from "../../util/json.js";
import { timestamp, type Host } from "../context.js";
import { idOf } from "../ids.js";
import type { OpenApproval, Run } from "../run.js";
import { hasItemTurn } from "../semaphores.js";
import { newTask } from "../tasks/tasks.js";

export interface Vote {
  /** Tells a vote that is sent again from a new one. */
  id: string;
  by: string;
  decision: "approved" | "rejected";
  note: string | null;
  /** The door that the vote came through. */
  via: string;
  at: string;
}

export interface Approval {
  approval_id: string;
  run_id: string;
  /** Workflow names, root first. */
  path: string[];
  step: string;
  capability: string;
  purpose: string;
  /** Empty while the item is `blocked`: its values are not known yet. */
  shown: Json[];
  /** Where each shown value came from. */
  sources: string[];
  /** What the step will act on. A vote covers these too. */
  inputs: JsonObject | null;
  /** Where each of those came from. */
  input_sources: Record<string, string>;
  digest: string | null;
  status: OpenApproval["status"] | "superseded" | "withdrawn";
  min_approvers: number;
  role: string | null;
  requested_by: string | null;
  /** Whoever asked for the run may not approve. */
  forbid_self: boolean;
  votes: Vote[];
  /** The item that this one replaces, and what is different now. */
  supersedes: string | null;
  changes: Difference[];
  created_at: string;
  expires_at: string | null;
}

export const approvals = new Table<Approval>("approval");

interface Gated {
  frame: Frame;
  step: Step;
}

function open(host: Host, { frame, step }: Gated, record: number | null): OpenApproval {
  const { run } = host;
  const number = run.counts.approvals++;
  approvals.set(host.cells, number, {
    approval_id: idOf("apr", run.id, number),
    run_id: run.id,
    path: frame.path,
    step: step.storeAs,
    capability: step.capability,
    purpose: step.purpose,
    shown: [],
    sources: [],
    inputs: null,
    input_sources: Object.fromEntries(
      step.bindings.kind === "map" ? step.bindings.entries.map(([name, bound]) => [name, originOf(bound)]) : [],
    ),
    digest: null,
    status: "blocked",
    min_approvers: step.approval?.approver.minApprovers ?? 1,
    role: step.approval?.approver.role ?? null,
    requested_by: run.requestedBy,
    forbid_self: step.approval?.forbidSelf ?? false,
    votes: [],
    supersedes: null,
    changes: [],
    created_at: timestamp(host.now),
    expires_at: null,
  });
  const item: OpenApproval = { number, status: "blocked", seal: null, record, action: null, offered: false };
  run.approvals.push(item);
  return item;
}

/** Makes sure that the step has an item for these values, which people can decide or have decided. */
function present(host: Host, gated: Gated, record: number | null, seal: string): OpenApproval {
  const { cells, run } = host;
  const { frame, step } = gated;
  const found = record === null ? undefined : run.approvals.find((item) => item.record === record);
  if (found?.seal === seal) return found;
  const previous = found && found.status !== "blocked" ? close(host, found, "superseded") : null;
  const item = found && !previous ? found : open(host, gated, record);

  const { shown } = questions.get(cells, slot(frame.id, step.index));
  const inputs = stepInputs.get(cells, slot(frame.id, step.index));
  const declared = step.approval?.shows?.map(({ text }) => text) ?? ["the step's inputs"];
  const expiresMs = step.approval?.expiresMs ?? null;
  const expiresAt = expiresMs === null ? null : host.machine.after(expiresMs);
  const approval = approvals.update(cells, item.number, {
    shown,
    sources: shown.map((_, index) => declared[index] ?? "the recheck"),
    inputs,
    digest: digest(shown),
    status: "pending",
    supersedes: previous?.approval_id ?? null,
    changes: previous ? differences({ shown: previous.shown, inputs: previous.inputs }, { shown, inputs }) : [],
    expires_at: expiresAt === null ? null : timestamp(expiresAt),
  });
  item.status = "pending";
  item.seal = seal;
  const dueAt = expiresAt === null ? null : expiresAt + 1;
  run.tasks.push({ ...newTask(host, step.storeAs, frame), kind: "approval", approval: item.number, dueAt });
  host.notices.push({ type: "approval.requested", run_id: run.id, approval });
  auditApproval(host, "approval.requested", approval, { shown, inputs });
  return item;
}

export function auditApproval(host: Host, type: string, approval: Approval, detail: JsonObject = {}): void {
  const { approval_id, path, step, purpose, digest, requested_by } = approval;
  host.record(type, { approval_id, path, step, purpose, digest, requested_by, ...detail });
}

/** Takes the item out of the queue, and stores what became of it. */
function dequeue(host: Host, { number }: OpenApproval, status: Approval["status"]): Approval {
  const { run } = host;
  run.tasks = run.tasks.filter((task) => task.kind !== "approval" || task.approval !== number);
  const approval = approvals.update(host.cells, number, { status });
  auditApproval(host, `approval.${status}`, approval);
  return approval;
}

function close(host: Host, item: OpenApproval, status: "superseded" | "withdrawn"): Approval {
  host.run.approvals = host.run.approvals.filter((other) => other !== item);
  const keepsVerdict = status === "withdrawn" && hasVerdict(item);
  return keepsVerdict ? approvals.get(host.cells, item.number) : dequeue(host, item, status);
}

function hasVerdict({ status }: OpenApproval): boolean {
  return status !== "blocked" && status !== "pending";
}

/** Whether people have decided the step's queued action, or let it expire. */
export function isDecided({ run }: Host, { pass }: At): boolean {
  return run.approvals.some((item) => item.record === pass.record && hasVerdict(item));
}

export function askPerson(host: Host, at: At, request: ActionOf<"RequestApproval">): void {
  const record = at.pass.queued ? (at.pass.record ?? null) : null;
  // A no stands whatever the values have become.
  const refused = host.run.approvals.find(
    (item) => record !== null && item.record === record && (item.status === "rejected" || item.status === "expired"),
  );
  const item = refused ?? present(host, at, record, request.seal);
  item.action = request.id;
  if (hasVerdict(item)) apply(host, item);
}

/** Stores the verdict. A step that waits in place gets it now; a deferred one, when the run has parked. */
export function decide(host: Host, item: OpenApproval, verdict: "approved" | "rejected" | "expired"): void {
  item.status = verdict;
  dequeue(host, item, verdict);
  const at = item.action === null ? undefined : host.machine.awaiting(item.action);
  // It was decided in time, however long an item of an `x-for-each` now waits for its turn.
  if (at) at.pass.deadline = null;
}

/** Gives one step that waits in place its verdict. False when there is none to give. */
export function applyVerdict(host: Host): boolean {
  const { approvals: open } = host.run;
  const item = open.find((item) => hasVerdict(item) && item.action !== null && host.machine.awaiting(item.action));
  if (!item || !hasItemTurn(host.run)) return false;
  apply(host, item);
  return true;
}

/** Whether a verdict has yet to take effect. */
export function hasNews({ approvals }: Run): boolean {
  return approvals.some((item) => hasVerdict(item) && !item.offered);
}

function apply(host: Host, item: OpenApproval): void {
  const at = item.action === null ? undefined : host.machine.awaiting(item.action);
  const request = at?.pass.pending;
  if (!at || request?.kind !== "RequestApproval") return;
  // A verdict is used once. Using it may clear the way for others that an earlier resumption did not reach.
  host.run.approvals = host.run.approvals.filter((other) => other !== item);
  for (const other of host.run.approvals) other.offered = false;
  if (item.status === "expired") return lapse(at);
  const { approval_id: id, votes } = approvals.get(host.cells, item.number);
  const deciding = votes.filter(({ decision }) => decision === item.status);
  const note = deciding.at(-1)?.note ?? undefined;
  const approvers = deciding.map(({ by }) => by);
  answer(at, { kind: "Decision", id, decision: item.status, approvers, digest: request.digest, note });
}

/** Gives each deferred gated step an item, and withdraws the items that no step waits for any more. */
export function syncApprovals(host: Host): void {
  const { machine, run } = host;
  if (run.engine.deferred.length + run.approvals.length === 0) return;
  const wanted = new Set<number | null | undefined>();
  for (const { frame: id, step: index, record, seal } of run.engine.deferred) {
    const frame = machine.frame(id);
    if (!frame || record === null) continue;
    wanted.add(record);
    const gated = { frame, step: machine.planOf(frame).step(index) };
    const item = run.approvals.find((item) => item.record === record);
    if (seal !== null) present(host, gated, record, seal);
    else if (!item) open(host, gated, record);
  }
  if (run.approvals.length === 0) return;
  // A step that a resumption has taken up keeps its item until something decides it, which may be a mandate.
  for (const { record, queued } of machine.active().map(({ pass }) => pass)) {
    if (queued && record !== undefined && records.get(host.cells, record).status === "planned") wanted.add(record);
  }
  for (const item of run.approvals) {
    const live = item.action === null ? wanted.has(item.record) : machine.awaiting(item.action);
    if (!live) close(host, item, "withdrawn");
  }
}

/** Resumes a parked run that has verdicts to apply, or no question left that could wake it. False if it stays. */
export function resumeIfDecided({ machine, run }: Host): boolean {
  const decided = run.approvals.filter(hasVerdict);
  const waitsForPerson = run.approvals.some(({ status }) => status === "pending");
  if (run.engine.ending?.outcome !== "deferred" || !hasItemTurn(run)) return false;
  if (waitsForPerson && decided.every(({ offered }) => offered)) return false;
  for (const item of decided) item.offered = true;
  const attend = decided.flatMap(({ record }) => record ?? []);
  resume(machine, run.engine.attendance, attend);
  return true;
}
