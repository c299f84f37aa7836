// A deploy may rename or move a step whose effect stands. A retry then finds no output for it, and would act twice.
import { mayAct, type Program } from "../../engine/program.js";
import { inputsOf, type At } from "../../engine/machine.js";
import { isCall, isWithin } from "../../engine/routes.js";
import type { Step } from "../../language/model.js";
import { targetOf } from "../../language/target.js";
import { equal } from "../../util/json.js";
import { suspendStep } from "../blocked/blocks.js";
import type { RunContext } from "../context.js";
import { nameOf, type Effect } from "../rollback/effects.js";
import { carriedEffects, type CarriedEffect } from "./carried-over.js";

/** True if the step may repeat an effect that stands. A person then says whether it is that one. */
export function suspendIfMoved(ctx: RunContext, at: At): boolean {
  const { step, pass } = at;
  const moved = ctx.run.retryOf && !pass.mayBe && (mayAct(step) || step.forEach) ? movedEffect(ctx, at) : undefined;
  if (!moved) return false;
  pass.mayBe = moved.route;
  const message = `it might act twice, since ${nameOf(moved)} stands from the run that this retries, and has moved or gone`;
  suspendStep(ctx, at, { reason: "might_act_twice", message, needsPerson: true });
  return true;
}

function movedEffect({ run, cells, machine }: RunContext, at: At): Effect | undefined {
  const { step, frame } = at;
  const unreached = (run.retryOf?.unadopted ?? []).flatMap((route, index) =>
    route === null || machine.reused.some((reached) => isWithin(route, reached.route)) ? [] : index,
  );
  const mayBeIt = ({ effect, input }: CarriedEffect): boolean => {
    const isAlike = effect.capability === step.capability;
    if (!isInProgram(machine.program, effect)) return isAlike || Boolean(effect.items ?? step.forEach);
    // Only running a function shows where it makes a call. Within one function, `matchStanding` has decided.
    const names = effect.route.split("/");
    return isAlike && names.some(isCall) && names.slice(0, -1).join("/") !== frame.route && equal(input, inputsOf(at));
  };
  return carriedEffects.findAll(cells, unreached).find((carried) => carried && mayBeIt(carried))?.effect;
}

/** The steps on the effect's route, as far as YAML has them. Undefined for one that is no longer there. */
export function stepsOn(program: Program, { route, path }: Effect): (Step | undefined)[] {
  const names = route.split("/");
  // An item's path begins with that of its list.
  const workflows = path.slice(-names.length);
  let workflow = workflows[0];
  return names.flatMap((name, depth) => {
    const plan = program.find(workflow ?? "");
    const step = plan?.producerOf(name);
    workflow = (step && targetOf(step)) || workflows[depth + 1];
    return plan?.workflow.code && isCall(name) ? [] : [step];
  });
}

function isInProgram(program: Program, effect: Effect): boolean {
  const steps = stepsOn(program, effect);
  return !steps.includes(undefined) && (isCall(effect.route) || steps.at(-1)?.capability === effect.capability);
}
