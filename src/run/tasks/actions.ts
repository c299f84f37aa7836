// Takes up each action of the engine: answers it on the spot, or adds the task that will.
import type { Action } from "../../engine/actions.js";
import { answer } from "../../engine/answer.js";
import { inputsOf, type At } from "../../engine/machine.js";
import { member, type JsonObject } from "../../util/json.js";
import { askPerson } from "../approvals/approvals.js";
import { recheck } from "../approvals/recheck.js";
import { openCall, orderOf } from "../calls/calls.js";
import { DEFAULT_QUEUE } from "../catalog.js";
import { timestamp, type Host } from "../context.js";
import { awaitEvent } from "../events/waits.js";
import { fanOut } from "../for-each/for-each.js";
import { unwind } from "../rollback/awaited-undos.js";
import { rollBack, takeCheckpoint } from "../rollback/checkpoints.js";
import { addWork, delegateOf, providerOf } from "./routes.js";
import { taskFor } from "./tasks.js";

export function perform(host: Host, at: At, action: Action): void {
  switch (action.kind) {
    case "InvokeCapability":
      return invokeCapability(host, at, action.id);
    case "CreateCheckpoint":
      return takeCheckpoint(host, at);
    case "Rollback":
      return rollBack(host, at, action.id);
    case "Unwind":
      return unwind(host, at, action);
    case "RequestApproval":
      return action.approver === "human" ? askPerson(host, at, action) : askMandate(host, at, action.id, action.digest);
    case "FanOut":
      if (at.step.forEach) fanOut(host, at, at.step.forEach);
      return;
    case "RecheckSource":
      return recheck(host, at);
    case "AwaitEvent":
      return awaitEvent(host, at, action);
    case "Sleep":
      host.run.tasks.push({ ...taskFor(host, at), kind: "sleep", dueAt: action.until });
  }
}

function invokeCapability(host: Host, at: At, action: number): void {
  const { capability, domain } = at.step;
  if (capability === "checkpoint") return takeCheckpoint(host, at);
  if (capability === "rollback") return rollBack(host, at, action);
  if (capability === "delegate") {
    return openCall(host, at, orderOf(host, at, null).agent, delegateOf(host, at)?.queue ?? DEFAULT_QUEUE);
  }
  const provider = providerOf(host, capability, domain);
  if (provider?.agent) openCall(host, at, provider.agent, provider.queue);
  else if (provider) addWork(host, at, "step", provider);
  else if (capability === "audit") answer(at, { kind: "Output", value: writeAudit(host, at) });
  else {
    const known = host.edition.catalog.providers.some(({ id }) => id === capability);
    const message = `no handler serves '${capability}'${known ? ` in domain '${domain ?? ""}'` : ""}`;
    const reason = known ? "unsupported_domain" : "unsupported_capability";
    answer(at, { kind: "Error", code: "R402", message, reason, final: true });
  }
}

export function writeAudit(host: Host, at: At): JsonObject {
  const inputs = inputsOf(at);
  const id = `${host.run.id}:${at.pass.pending?.id ?? 0}`;
  const place = { audit_id: id, path: at.frame.path, step: at.step.storeAs };
  host.record("step.audit", { ...place, event: member(inputs, "event"), context: member(inputs, "context") });
  return { recorded: true, audit_id: id, timestamp: timestamp(host.now), evidence_anchors: [] };
}

function askMandate(host: Host, at: At, action: number, digest: string): void {
  const mandate = host.edition.catalog.mandates.find(({ id }) => id === at.step.approval?.approver.mandateRef);
  if (mandate) addWork(host, at, "mandate", mandate);
  else answer(at, { kind: "Decision", id: `mandate-${action}`, decision: "unavailable", approvers: [], digest });
}
