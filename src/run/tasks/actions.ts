// Takes up each action of the engine: answers it on the spot, or adds the task that will.
import type { Action } from "../../engine/actions.js";
import { answer } from "../../engine/answer.js";
import { inputsOf, type At } from "../../engine/machine.js";
import { member, type JsonObject } from "../../util/json.js";
import { askPerson } from "../approvals/approvals.js";
import { recheck } from "../approvals/recheck.js";
import { openCall, orderOf } from "../calls/calls.js";
import { DEFAULT_QUEUE } from "../catalog.js";
import { timestamp, type RunContext } from "../context.js";
import { awaitEvent } from "../events/waits.js";
import { startForEach } from "../for-each/for-each.js";
import { unwind } from "../rollback/awaited-undos.js";
import { rollBack, takeCheckpoint } from "../rollback/checkpoints.js";
import { addWork, delegateOf, providerOf } from "./routes.js";
import { taskFor } from "./tasks.js";

export function execute(ctx: RunContext, at: At, action: Action): void {
  switch (action.kind) {
    case "InvokeCapability":
      return invokeCapability(ctx, at, action.id);
    case "CreateCheckpoint":
      return takeCheckpoint(ctx, at);
    case "Rollback":
      return rollBack(ctx, at, action.id);
    case "Unwind":
      return unwind(ctx, at, action);
    case "RequestApproval":
      return action.approver === "human" ? askPerson(ctx, at, action) : askMandate(ctx, at, action.id, action.digest);
    case "FanOut":
      if (at.step.forEach) startForEach(ctx, at, at.step.forEach);
      return;
    case "RecheckSource":
      return recheck(ctx, at);
    case "AwaitEvent":
      return awaitEvent(ctx, at, action);
    case "Sleep":
      ctx.run.tasks.push({ ...taskFor(ctx, at), kind: "sleep", dueAt: action.until });
  }
}

function invokeCapability(ctx: RunContext, at: At, action: number): void {
  const { capability, domain } = at.step;
  if (capability === "checkpoint") return takeCheckpoint(ctx, at);
  if (capability === "rollback") return rollBack(ctx, at, action);
  if (capability === "delegate") {
    return openCall(ctx, at, orderOf(ctx, at, null).agent, delegateOf(ctx, at)?.queue ?? DEFAULT_QUEUE);
  }
  const provider = providerOf(ctx, capability, domain);
  if (provider?.agent) openCall(ctx, at, provider.agent, provider.queue);
  else if (provider) addWork(ctx, at, "step", provider);
  else if (capability === "audit") answer(at, { kind: "Output", value: writeAudit(ctx, at) });
  else {
    const known = ctx.catalogVersion.catalog.providers.some(({ id }) => id === capability);
    const message = `no handler serves '${capability}'${known ? ` in domain '${domain ?? ""}'` : ""}`;
    const reason = known ? "unsupported_domain" : "unsupported_capability";
    answer(at, { kind: "Error", code: "R402", message, reason, final: true });
  }
}

export function writeAudit(ctx: RunContext, at: At): JsonObject {
  const inputs = inputsOf(at);
  const id = `${ctx.run.id}:${at.pass.pending?.id ?? 0}`;
  const place = { audit_id: id, path: at.frame.path, step: at.step.storeAs };
  ctx.record("step.audit", { ...place, event: member(inputs, "event"), context: member(inputs, "context") });
  return { recorded: true, audit_id: id, timestamp: timestamp(ctx.now), evidence_anchors: [] };
}

function askMandate(ctx: RunContext, at: At, action: number, digest: string): void {
  const mandate = ctx.catalogVersion.catalog.mandates.find(({ id }) => id === at.step.approval?.approver.mandateRef);
  if (mandate) addWork(ctx, at, "mandate", mandate);
  else answer(at, { kind: "Decision", id: `mandate-${action}`, decision: "unavailable", approvers: [], digest });
}
