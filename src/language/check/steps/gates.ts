import type { Gate } from "../../model.js";
import { referencesInExpression } from "../../syntax/expression.js";
import { readBlock, type BlockOf } from "../block.js";
import { compileCondition } from "../references/condition.js";
import type { StepScope } from "../references/scope.js";
import type { Site } from "../site.js";
import * as shapes from "../../shapes.js";

export function compileGates(site: Site, scope: StepScope): Gate[] {
  return site.items().flatMap((item) => compileGate(item, scope) ?? []);
}

function compileGate(site: Site, scope: StepScope): Gate | null {
  const gate = readBlock(site, shapes.gate);
  if (!gate) return null;
  const { features } = scope.context;
  features.since11(gate.at("phase"), 'The "phase" of a gate');
  // A faulty phase sees the most, so that it sets off no second report.
  const phase = gate.at("phase").present ? gate.get("phase") : impliedPhase(gate, scope);
  const when = compileCondition(gate.at("when"), scope[phase ?? "after"], features);
  const message = gate.get("message") ?? null;

  const action = gate.get("action");
  const actionSite = gate.at("action");
  if (action === "skip" && phase === "after") {
    actionSite.report("S303", "A gate cannot skip a step that has already run.", "Use stop, or test before the step.");
  }
  if (action === "end") {
    features.since11(actionSite, 'The gate action "end"');
    if (scope.step.parallelGroup !== null) {
      actionSite.report(
        "S303",
        "A gate in a parallel group cannot end the workflow.",
        "Move it to a step after the group.",
      );
    }
  }
  return when && action && phase ? { when, action, phase, message } : null;
}

function impliedPhase(gate: BlockOf<typeof shapes.gate>, { step, context }: StepScope): Gate["phase"] {
  // Where an input has the store's name, the gate guards the step: moving it would let the step act first.
  if (context.inputs.has(step.storeAs)) return "before";
  if (!referencesInExpression(gate.get("when") ?? "").some(({ root }) => root === step.storeAs)) return "before";
  const message = "This gate reads its own step's output, so it runs after the step.";
  gate.at("when").report("W603", message, 'Add "phase: after".');
  return "after";
}
