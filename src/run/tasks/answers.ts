// Turns the outcome of a task into the answer that the engine asked for.
import { answer } from "../../engine/answer.js";
import { questionOf } from "../../engine/approval.js";
import type { At } from "../../engine/machine.js";
import { isStandard } from "../../language/ontology.js";
import { isObject, member, type Json } from "../../util/json.js";
import { isDecided } from "../approvals/approvals.js";
import { answerRecheck, sourceStepOf } from "../approvals/recheck.js";
import type { RunContext } from "../context.js";
import { failRestore, finishRollback, markCheckpoint } from "../rollback/checkpoints.js";
import type { Duty } from "../run.js";
import { writeAudit } from "./actions.js";
import type { Failed } from "./outcomes.js";

export function answerSuccess(ctx: RunContext, duty: Duty, at: At, output: Json): void {
  const { capability } = at.step;
  const object = isObject(output) ? output : {};
  if (duty === "mandate") return answerMandate(ctx, at, output);
  if (duty === "restore") return finishRollback(ctx, at, object);
  if (duty === "recheck") return answerRecheck(at, withAnchors(sourceStepOf(at)?.capability ?? "", output));
  if (duty === "checkpoint" || capability === "checkpoint") return markCheckpoint(ctx, at, object);
  const value = capability === "audit" ? { ...writeAudit(ctx, at), ...object } : withAnchors(capability, output);
  answer(at, { kind: "Output", value });
}

function withAnchors(capability: string, output: Json): Json {
  const lacks = isStandard(capability) && isObject(output) && !Object.hasOwn(output, "evidence_anchors");
  return lacks ? { ...output, evidence_anchors: [] } : output;
}

export function answerFailure(ctx: RunContext, duty: Duty, at: At, { reason, message, retry }: Failed): void {
  if (duty === "mandate") return answerMandate(ctx, at, { decision: "unavailable", note: message });
  if (duty === "restore") return failRestore(ctx, at, message);
  answer(at, { kind: "Error", code: reason === "timeout" ? "R401" : "R402", message, reason, final: !retry });
}

function answerMandate(ctx: RunContext, at: At, verdict: Json): void {
  const { pending } = at.pass;
  if (pending?.kind !== "RequestApproval") return;
  const mandate = at.step.approval?.approver.mandateRef ?? "";
  // A verdict that was stored while the mandate was being asked comes first. The step is deferred again, to get it.
  const decision = isDecided(ctx, at) ? "unavailable" : member(verdict, "decision");
  const note = member(verdict, "note");
  const place = { path: at.frame.path, step: at.step.storeAs, purpose: at.step.purpose, digest: pending.digest };
  ctx.record("approval.mandate", { ...place, mandate, decision, note, shown: questionOf(at).shown });
  answer(at, {
    kind: "Decision",
    id: `mandate-${pending.id}`,
    decision: typeof decision === "string" ? decision : "unavailable",
    approvers: [mandate],
    digest: pending.digest,
    note: typeof note === "string" ? note : undefined,
  });
}
