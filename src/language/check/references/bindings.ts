import { closest } from "../../../util/suggest.js";
import type { Template } from "../../model.js";
import { isStandard } from "../../ontology.js";
import { referencesIn } from "../../resolve.js";
import { fits, formatType, isAmbiguous, overlaps, withoutNull, type Type } from "../../types/type.js";
import type { Site } from "../site.js";
import { checkStandardInputs, isNewerInput } from "../steps/standard-inputs.js";
import { reportMisplacedFlag, reportStray } from "../unknown.js";
import { bindingOf, type Draft } from "../workflows/outline.js";
import type { StepScope } from "./scope.js";
import { compileTemplate, mapTemplate, type TypedTemplate } from "./template.js";

export function compileBindings(scope: StepScope): Template {
  const { step, context } = scope;
  // A handler checks its own input when it runs, so a value of unknown type needs no annotation to reach it.
  const consumer = isStandard(step.capability) ? "typed" : "untyped";
  const bindings = mapTemplate(step.block.at("input_bindings"), (site) => {
    const bound = compileTemplate(site, scope.before, consumer);
    const expected = inputType(site, scope);
    if (expected && !accepts(step, site, expected, bound)) reportMismatch(step, site, expected, bound);
    return bound.template;
  });
  warnOfUnbound(step);
  checkStandardInputs(step, context);
  return bindings;
}

function inputType(site: Site, { step, context }: StepScope): Type | null {
  const { fields, rest, closed } = step.contract.input;
  const field = fields.get(site.key);
  if (field) return field.type;
  if (reportMisplacedFlag(site, closed)) return rest;
  if (isNewerInput(step.capability, site.key)) {
    context.features.since12(site, `The input "${site.key}" of ${step.capability}`);
  } else if (closed && !site.key.startsWith("x-")) {
    const names = [...fields.keys()];
    const otherwise = names.length > 0 ? `Its inputs are ${names.join(", ")}.` : "Remove it.";
    reportStray(site, `${step.capability} has no input "${site.key}".`, closest(site.key, names), otherwise);
  }
  return rest;
}

function accepts({ capability, contract }: Draft, site: Site, expected: Type, bound: TypedTemplate): boolean {
  const { template, type, origin } = bound;
  if (!contract.ownInput && isAmbiguous(expected)) return true;
  if (capability === "invoke" && site.key === "input") return site.value === null || fits(withoutNull(type), expected);

  // The standard's own examples give `constraints`, an object, a list of injected values.
  const isListOfReferences = template.kind === "list" && referencesIn(template).length > 0;
  if (isListOfReferences && expected.kind === "object" && !contract.ownInput) return true;

  // Handlers check values when they run, so only a binding that can never be right is refused.
  const inferred = origin !== undefined && origin !== "annotation";
  return inferred && (contract.ownInput || origin !== "standard")
    ? overlaps(withoutNull(type), expected)
    : fits(type, expected);
}

function reportMismatch({ capability }: Draft, site: Site, expected: Type, { type }: TypedTemplate): void {
  const [wanted, actual] = [formatType(expected), formatType(type)];
  const message = `The input "${site.key}" of ${capability} takes ${wanted}, but is given ${actual}.`;
  const details = { expected_type: wanted, actual_type: actual, input_key: site.key };
  site.report("B203", message, `Bind a value of type ${wanted}.`, details);
}

function warnOfUnbound(step: Draft): void {
  const { block, capability, contract } = step;
  if (block.at("quorum").present || (block.at("wait").present && ["receive", "synchronize"].includes(capability)))
    return;
  for (const [name, { required }] of contract.input.fields) {
    const site = bindingOf(step, name);
    const standsIn = capability === "invoke" && name === "workflow" && block.at("workflow_id").present;
    if (required && !site.present && !standsIn) {
      site.report("W615", `${capability} requires the input "${name}".`, `Add "${name}" to "input_bindings".`);
    }
  }
}
