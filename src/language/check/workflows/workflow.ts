import { didYouMean } from "../../../util/suggest.js";
import { severityOf } from "../../codes.js";
import type { Workflow } from "../../model.js";
import { parseExpression } from "../../syntax/expression.js";
import { IDENT } from "../../syntax/reference.js";
import { readBlock } from "../block.js";
import type { Context, Environment } from "../context.js";
import type { Scope } from "../references/infer.js";
import { checkOperands } from "../references/operands.js";
import { rootOf } from "../references/scope.js";
import { compileTemplate } from "../references/template.js";
import type { Site } from "../site.js";
import { warnOfUnplannedApprovals, warnOfUnrepeatableSources } from "../steps/approval.js";
import { checkIndependence } from "../steps/independence.js";
import { compileLimits } from "../steps/own-fields.js";
import { Routes } from "../steps/routes.js";
import { compileStep } from "../steps/step.js";
import { Features } from "./features.js";
import { checkInputSchema } from "./input-schemas.js";
import { readInputs } from "./inputs.js";
import { checkOrder } from "./order.js";
import { readOutline, type Compiled } from "./outline.js";
import { readTriggers, startsUnattended } from "./triggers.js";
import * as shapes from "../../shapes.js";

/** A workflow, with what the rules that span several workflows need to know of it. */
export interface CompiledWorkflow {
  workflow: Workflow;
  site: Site;
  steps: Compiled[];
  context: Context;
}

export function compileWorkflow(site: Site, environment: Environment): CompiledWorkflow | null {
  const block = readBlock(site, shapes.workflow, (name) => name === "agents");
  if (!block) return null;
  const name = site.key;
  if (!IDENT.test(name) || name === "catalog") {
    const fix = 'Use ASCII letters, digits, "_" and "-", start with a letter, and avoid the name "catalog".';
    site.report("W620", `The workflow name "${name}" may not work with other tools.`, fix);
  }
  block.get("description");

  const features = new Features(block, environment.header);
  const inputs = readInputs(block.at("inputs"), environment.files, environment.required);
  const outline = readOutline(block.at("steps"), environment.contracts);
  const context = { ...environment, features, inputs, outline, routes: new Routes(outline, features) };
  const compiled = outline.steps.map((draft) => ({ draft, step: compileStep(draft, context) }));
  const checkInputs = block.get("x-check-inputs");
  const result = block.at("x-result");
  const workflow: Workflow = {
    name,
    goal: block.get("goal") ?? "",
    risk: block.get("risk") ?? "low",
    inputs: Array.from(inputs.values(), ({ input }) => input).sort(byName),
    steps: compiled.map(({ step }) => step),
    success: (block.get("success") ?? []).map((text, index) =>
      compileCriterion(text, block.at("success").at(index), context),
    ),
    triggers: readTriggers(block.at("triggers"), context),
    rollbackOnFail: block.get("x-on-fail") === "rollback",
    limits: compileLimits(block.at("x-concurrency"), context),
    checkInputs: checkInputs ?? false,
    checkInputsOnEntry: checkInputs ?? true,
    ...(result.present && { result: compileTemplate(result, scopeAtTheEnd(context)).template }),
    ...(context.code && { code: context.code }),
  };

  const steps = compiled.map(({ draft, step }) => ({ ...step, block: draft.block }));
  checkOrder(steps, context);
  checkIndependence(steps, context);
  if (workflow.triggers.some(startsUnattended)) warnOfUnplannedApprovals(steps);
  if (context.host && !context.code) {
    warnOfUnrepeatableSources(steps);
    for (const input of workflow.inputs)
      checkInputSchema(block.at("inputs").at(input.name), input, checkInputs ?? true);
  }
  return { workflow, site, steps, context };
}

export function byName(left: { name: string }, right: { name: string }): number {
  return left.name < right.name ? -1 : 1;
}

/** To the standard every criterion is prose, so a fault in one is at most a warning, and only to a host. */
function compileCriterion(text: string, site: Site, context: Context): Workflow["success"][number] {
  const parsed = parseExpression(text);
  if ("code" in parsed) return { text, expression: null };

  checkOperands(parsed, scopeAtTheEnd(context), (code, message, fix, details) => {
    if (context.host && severityOf(code) === "error" && code !== "B204")
      site.report("INVOQ_FAULTY_SUCCESS", message, fix, details);
  });
  return { text, expression: parsed.expression };
}

function scopeAtTheEnd({ inputs, outline }: Context): Scope {
  return ({ root }, report) => {
    const producer = outline.byStore.get(root);
    const found = producer ? rootOf(producer, false) : inputs.get(root)?.root;
    if (found) return found;
    const fix = didYouMean(root, outline.byStore.keys(), "Name one of them.");
    report("B202", `"${root}" is neither an input nor a step.`, fix);
    return null;
  };
}
