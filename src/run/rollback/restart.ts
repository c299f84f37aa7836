// An effect that stands is never started again because of another step. When a sibling makes its step start over, the
// step keeps its output if its inputs are the same. Otherwise the effect has to be undone first.
import { answer } from "../../engine/answer.js";
import { inputsOf, note, type At } from "../../engine/machine.js";
import { earlierOutput, earlierPasses } from "../../engine/restart.js";
import { matcherOf, routeOf } from "../../engine/routes.js";
import { equal, member, type Json } from "../../util/json.js";
import { calls, delegationOf, orderOf } from "../calls/calls.js";
import { asShown } from "../calls/mask.js";
import type { RunContext } from "../context.js";
import { answerSuccess } from "../tasks/results.js";
import { effectInputs, effectOutputs, effects, isOpenRollback, nameOf, standingIn, type Effect } from "./effects.js";

/** What the step's earlier passes have left standing. */
export function leftBy(ctx: RunContext, at: At): Effect[] {
  const trails = earlierPasses(at);
  const left = standingIn(ctx, "/").filter(({ trail }) => trails.some((earlier) => trail.startsWith(earlier)));
  // A call's route changes with its inputs, and with those of each call above it.
  const { same, alike } = matcherOf(left, ({ route }) => route)(routeOf(at));
  return same.length > 0 ? same : alike;
}

/** Answers the step with the output of one of these, if it did just what the step would do now. */
export function keepOne(ctx: RunContext, at: At, standing: Effect[]): boolean {
  for (const effect of standing) {
    const output = hasSameInputs(ctx, at, effect) ? outputOf(ctx, at, effect) : undefined;
    if (output === undefined) continue;
    effects.update(ctx.cells, effect.number, { trail: at.pass.trail, attempt: undefined, rollback: null, error: null });
    note(at, "effect_kept");
    answerSuccess(ctx, "step", at, output);
    return true;
  }
  return false;
}

export function refuseRestart(ctx: RunContext, at: At, effect: Effect): void {
  const known = effect.outcome === "succeeded";
  const change = known && !hasSameInputs(ctx, at, effect) ? " with other inputs" : "";
  const left = `${nameOf(effect)} ${known ? "has acted" : "may have acted"}, and that could not be undone`;
  const message = `a step beside it made it start over${change}, but ${left}; move it after its parallel group`;
  answer(at, {
    kind: "Error",
    code: "R402",
    message,
    reason: known ? "refused" : "outcome_unknown",
    isObjection: true,
  });
}

function hasSameInputs(ctx: RunContext, at: At, { number, agent, items }: Effect): boolean {
  if (items) return earlierOutput(at) !== undefined;
  const before = effectInputs.get(ctx.cells, number);
  if (agent === null) return equal(before, inputsOf(at));
  const order = orderOf(ctx, at, at.step.capability === "delegate" ? null : agent);
  const asked = ["agent_id", "task", "input"].map((name) => member(before, name));
  return equal(asked, [order.agent, order.task, order.input]);
}

/** Undefined if the effect may not stand whole. */
function outputOf({ cells }: RunContext, at: At, effect: Effect): Json | undefined {
  const { step } = at;
  if (effect.outcome !== "succeeded" || isOpenRollback(effect)) return undefined;
  // A rollback of a for-each may have undone some of its items.
  if (effect.items) return effect.rollback ? undefined : earlierOutput(at);
  if (step.wait) return earlierOutput(at);
  const output = effectOutputs.find(cells, effect.number);
  if (output === undefined || effect.agent === null) return output;
  if (step.capability !== "delegate") return asShown(output);
  return effect.call === null ? undefined : delegationOf(calls.get(cells, effect.call), output);
}
