// The standard's host protocol, spoken by the engine: one pending action at a time, in the standard's JSON.
import { maxValueBytes } from "../../src/util/values.js";
import { answer, tick, wakeAt } from "../../src/engine/answer.js";
import { questionOf } from "../../src/engine/approval.js";
import { Cells } from "../../src/engine/cells.js";
import { problemWithCall } from "../../src/engine/inputs.js";
import { abort, initialState, setClock, start } from "../../src/engine/lifecycle.js";
import { inputsOf, Machine } from "../../src/engine/machine.js";
import { Program } from "../../src/engine/program.js";
import { records } from "../../src/engine/records.js";
import { resume } from "../../src/engine/resume.js";
import { outputsOf } from "../../src/engine/scope.js";
import { timestamp } from "../../src/run/context.js";

const STANDARD_REASON =
  /^(unsupported_(capability|domain|scope|ttl)|not_recorded|outcome_unknown|key_conflict|destination_not_allowed|over_capacity|secret_in_data|below_minimum_confidence|invalid_confidence|x-[a-z0-9][a-z0-9_.-]{0,61})$/;
const standardReason = (reason) => (STANDARD_REASON.test(reason ?? "") ? reason : undefined);

export class Executor {
  trace = [];
  private saved = new Map();
  private cancelledIn;
  private program;
  private state;

  constructor(workflows, { workflow, inputs, attendance, now, maxParallel = 1 }) {
    this.program = new Program(workflows, maxValueBytes());
    const problem = problemWithCall(this.program, workflow, inputs);
    if (problem) throw new Error(problem);
    this.state = initialState({ runId: "run-1", workflow, attendance, maxParallel, now });
    this.transition(now, (machine) => start(machine, inputs));
  }

  machine() {
    return new Machine(this.program, this.state, new Cells(this.saved, true), this.trace);
  }

  private transition(now, change) {
    setClock(this.state, now ?? 0);
    const machine = this.machine();
    const result = change(machine);
    // Undoing is the host's business, and the standard's host has none.
    const unwinding = () => machine.active().find(({ pass }) => pass.pending?.kind === "Unwind");
    for (let at = unwinding(); at; at = unwinding()) answer(at, { kind: "Unwound", clear: true });
    for (const [key, text] of machine.cells.written) this.saved.set(key, text);
    return result;
  }

  /** Writes the state to JSON and reads it back. */
  restore() {
    this.state = JSON.parse(JSON.stringify(this.state));
  }

  submit(id, response, now?) {
    this.transition(now, (machine) => answer(machine.awaiting(id), toEngine(response)));
  }

  tick(now) {
    return this.transition(now, tick);
  }

  wakeAt() {
    const time = wakeAt(this.machine());
    return time === Infinity ? null : time;
  }

  cancel(reason, now?) {
    this.cancelledIn = this.pending()[0]?.frame;
    this.transition(now, (machine) => abort(machine, { code: "R408", message: reason }));
  }

  resume(attendance, now?) {
    this.transition(now, (machine) => resume(machine, attendance ?? "attended"));
  }

  /** Every action that waits for an answer. With `maxParallel: 1` there is at most one. */
  pending() {
    const waiting = this.machine()
      .active()
      .filter(({ pass }) => pass.pending);
    return waiting.map((at) => ({
      run_id: "run-1",
      id: at.pass.pending.id,
      kind: at.pass.pending.kind,
      frame: at.frame.path,
      step: at.step.index,
      ...this.membersOf(at),
    }));
  }

  next() {
    return this.state.ending ? this.terminal() : this.pending()[0];
  }

  private actionId(number) {
    const { path, step } = records.get(this.machine().cells, number);
    return `run-1/${path.join("/")}/${step}/${number}`;
  }

  private membersOf(at) {
    const { step, pass } = at;
    const { pending: action, deadline } = pass;
    switch (action.kind) {
      case "InvokeCapability":
        return {
          capability: step.capability,
          store_as: step.storeAs,
          domain: step.domain,
          inputs: inputsOf(at),
          deadline,
          attempt: pass.attempt,
          idempotency_key: `run-1:${action.key}`,
          ...(action.replaces && { replaces: action.replaces }),
        };
      case "Rollback":
        return { checkpoint_id: action.checkpointId };
      case "RequestApproval": {
        const { role, minApprovers, mandateRef, unread } = step.approval.approver;
        const mandate = action.approver === "human" ? {} : { mandate_ref: mandateRef };
        return {
          approver: { ...unread, kind: action.approver, role, min_approvers: minApprovers, ...mandate },
          mode: step.approval.mode,
          shown: questionOf(at).shown,
          digest: action.digest,
          expires_at: deadline,
          ...(pass.queued && { queued_action_id: this.actionId(pass.record) }),
        };
      }
      case "RecheckSource":
        return { source: step.approval.recheck.source.text, compare: step.approval.recheck.compare };
      case "AwaitEvent": {
        const { eventType, sourceKind, liveness } = step.wait;
        return {
          event_type: eventType,
          correlate: action.correlate,
          deadline,
          source_kind: sourceKind,
          accept_from: action.acceptFrom,
          liveness: liveness && {
            mode: liveness.mode,
            interval: liveness.interval,
            failure_threshold: liveness.failureThreshold,
          },
          sender_check: null,
          accept_trust_classes: null,
        };
      }
      case "Sleep":
        return { until: action.until };
      default:
        return {};
    }
  }

  private terminal() {
    const { cells } = this.machine();
    const { ending, counts, deferred, workflow, checkpoints } = this.state;
    const common = {
      run_id: "run-1",
      id: counts.actions,
      frame: this.cancelledIn ?? [workflow],
      action_records: records.range(cells, 0, counts.records).map((record) => this.recordOf(record)),
      deferred: deferred.map(({ path, step, storeAs, reason, record }) => ({
        frame: path,
        step,
        store_as: storeAs,
        reason,
        action_id: record === null ? null : this.actionId(record),
      })),
    };
    if (ending.outcome !== "failed") {
      const outputs = Object.fromEntries(outputsOf(cells, this.program.get(workflow), 0));
      const { outcome, cause, ended } = ending;
      return { kind: "Completed", ...common, outcome, cause: cause?.code ?? null, outputs, ...(ended && { ended }) };
    }
    const { code, step, message, reason } = ending.failure;
    const checkpoint_id = code === "R408" ? checkpoints.at(-1)?.id : undefined;
    return { kind: "Failed", ...common, code, step, message, reason: standardReason(reason), checkpoint_id };
  }

  private recordOf({ number, path, step, at, status, reason, fault, checkpointId, key, approval }) {
    const declared = this.program.get(path.at(-1)).step(step);
    return {
      action_id: this.actionId(number),
      run_id: "run-1",
      frame: path,
      step,
      capability: declared.capability,
      intent: declared.purpose,
      timestamp: timestamp(at),
      actor: "agent",
      status,
      reason,
      code: fault?.code,
      reason_code: standardReason(fault?.reason),
      checkpoint_id: checkpointId,
      idempotency_key: key && `run-1:${key}`,
      approval: approval && {
        digest: approval.digest,
        decision: approval.decision,
        decision_id: approval.decisionId,
        approvers: approval.approvers,
        mandate_ref: approval.mandateRef,
        mode: declared.approval.mode,
        decided_at: timestamp(approval.decidedAt),
        expires_at: approval.expiresAt === null ? null : timestamp(approval.expiresAt),
      },
    };
  }
}

function toEngine(response) {
  switch (response.kind) {
    case "Checkpoint":
      return { kind: "Checkpoint", checkpointId: response.checkpoint_id };
    case "RolledBack":
      return { kind: "RolledBack", notCovered: response.not_covered ?? [] };
    case "Decision":
      return { approvers: [], digest: "", ...response, id: response.decision_id };
    case "Event":
      return { principal: null, ...response };
    case "Error": {
      // F503 is how invoq's own host reports a failed undo. From the standard's host it is an error like any other.
      const code = response.code === "F503" ? "R402" : response.code;
      return { kind: "Error", code, message: response.message ?? "", reason: standardReason(response.reason) };
    }
    default:
      return response;
  }
}
