// Word from an execution that outlived the wait for it, and so may have acted after its undo.
import { blockOfEffect } from "../blocked/blocks.js";
import { takeLateAnswer } from "../blocked/verdicts.js";
import type { RunContext } from "../context.js";
import { alert } from "../inbox.js";
import {
  addSideEffects,
  effectOutputs,
  effects,
  isUndone,
  nameOf,
  noteEffect,
  type Effect,
} from "../rollback/effects.js";
import { isLeftToPerson, setRollback, undoAgain } from "../rollback/undo.js";
import { hasSucceeded, isUnknown, type Outcome } from "./outcomes.js";

export function reportLate(ctx: RunContext, number: number | null, token: string, outcome: Outcome): void {
  const effect = number === null ? undefined : effects.find(ctx.cells, number);
  if (effect && !effect.rollback && (effect.reconciles || effect.denials || blockOfEffect(ctx, effect.number))) {
    if (takeLateAnswer(ctx, effect, token, outcome)) return;
    ctx.run.untold = true;
    return effect.undo ? undoOnceMore(ctx, effect, outcome) : askForPerson(ctx, effect, outcome);
  }
  if (!effect?.rollback || !isNews(effect, token, outcome)) return;
  record(ctx, effect, token, outcome);
  if (effect.undo !== null && !isLeftToPerson(effect)) undoOnceMore(ctx, effect, outcome);
  else askForPerson(ctx, effect, outcome);
}

function isNews(effect: Effect, token: string, told: Outcome): boolean {
  if (effect.outcome === "none" || (told.kind === "failure" && !told.acted)) return false;
  return effect.reportedBy !== token || outcomeAfter(effect, told) !== effect.outcome;
}

/** An error counts as an answer after none, since an agent can act and still answer with one. */
function outcomeAfter({ outcome }: Effect, told: Outcome): Effect["outcome"] {
  if (hasSucceeded(told)) return "succeeded";
  return outcome === "unknown" && !isUnknown(told) ? "failed" : outcome;
}

function record(ctx: RunContext, effect: Effect, token: string, told: Outcome): void {
  const { cells } = ctx;
  const succeeded = told.kind === "success";
  effects.update(cells, effect.number, { reportedBy: token, outcome: outcomeAfter(effect, told) });
  addSideEffects(cells, effect.number, told.sideEffects);
  // An agent can report its result before the worker has stored its 202.
  const saysMore =
    told.kind === "accepted" ? effect.outcome === "unknown" : succeeded || effect.outcome !== "succeeded";
  if (told.output !== undefined && saysMore) effectOutputs.set(cells, effect.number, told.output);
  if (succeeded) noteEffect(ctx, effect, "late_success");
}

function undoOnceMore(ctx: RunContext, effect: Effect, told: Outcome): void {
  undoAgain(ctx, effect);
  if (hasSucceeded(told)) tell(ctx, effect, `succeeded. It is being undone${effect.rollback ? " again" : ""}`, false);
}

/** Whoever dealt with the effect did not know of this. */
function askForPerson(ctx: RunContext, effect: Effect, told: Outcome): void {
  const { sideEffects = [] } = told;
  if (effect.mayStay) return;
  if (isUndone(effect)) setRollback(ctx, effect.number, { status: effect.undo ? "held" : "unavailable" });
  if (hasSucceeded(told)) tell(ctx, effect, "succeeded. What it did stands", true);
  else if (isUndone(effect) || sideEffects.length > 0)
    tell(ctx, effect, "was still at work. What it did may stand", true);
}

function tell(ctx: RunContext, effect: Effect, news: string, needs_person: boolean): void {
  const message = `After it had been given up, ${nameOf(effect)} ${news}.`;
  const draft = {
    severity: "error",
    source: effect.call === null ? "run" : "agent-invoke",
    message,
    needs_person,
  } as const;
  alert(ctx, draft, [message], needs_person ? { effects: [effect.number] } : undefined);
}
