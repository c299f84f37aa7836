// The rules that span workflows: who invokes whom, with what, and what follows from that.
import { groupBy } from "../../../util/arrays.js";
import { isObject, member } from "../../../util/json.js";
import { didYouMean } from "../../../util/suggest.js";
import type { Step, Workflow } from "../../model.js";
import { CONFLICTS } from "../../ontology.js";
import { requiredInputs } from "../../schemas/plain-schema.js";
import type { Site } from "../site.js";
import { cycleEdges, reachable } from "./graph.js";
import { bindingOf, type Compiled } from "./outline.js";
import { warnOfStaleCheckpoints } from "./stale-checkpoints.js";
import type { CompiledWorkflow } from "./workflow.js";

type Catalog = ReadonlyMap<string, CompiledWorkflow>;

interface Call {
  from: CompiledWorkflow;
  to: CompiledWorkflow;
  step: Compiled;
  /** Where the target is named. */
  site: Site;
}

export function checkCalls(catalog: Catalog): void {
  const workflows = [...catalog.values()];
  const outgoing = new Map(
    workflows.map((from) => [from, from.steps.flatMap((step) => callOf(step, from, catalog) ?? [])]),
  );
  const calls = [...outgoing.values()].flat();
  calls.forEach(checkCall);
  calls.forEach(warnOfUnknownResults);
  for (const { from, to, site } of cycleEdges(workflows, (workflow) => outgoing.get(workflow) ?? [])) {
    const cycle = from === to ? "itself" : `"${to.workflow.name}", which leads back to it`;
    site.report("V105", `"${from.workflow.name}" invokes ${cycle}.`, "To repeat steps, use a recovery loop.");
  }

  const incoming = groupBy(calls, ({ to }) => to);
  /** The workflows that have such a step, or invoke one that does at any depth. */
  const leadingTo = (matches: (step: Step) => boolean): Set<CompiledWorkflow> =>
    reachable(
      workflows.filter(({ steps }) => steps.some(matches)),
      (workflow) => incoming.get(workflow)?.map(({ from }) => from) ?? [],
    );

  const waiting = leadingTo(waitsItself);
  const waitingCalls = new Set(calls.filter(({ to }) => waiting.has(to)).map(({ step }) => step));
  for (const { steps, context } of workflows) {
    warnOfStaleCheckpoints(steps, context.routes, (step) => waitsItself(step) || waitingCalls.has(step));
  }

  for (const [one, other] of CONFLICTS) {
    const withOther = leadingTo((step) => performs(step, other));
    for (const workflow of leadingTo((step) => performs(step, one))) {
      if (withOther.has(workflow)) warnOfOverlap(workflow, one, other);
    }
  }
}

/** Null unless the step invokes a workflow of the catalog by a literal name. */
function callOf(step: Compiled, from: CompiledWorkflow, catalog: Catalog): Call | null {
  if (step.capability !== "invoke") return null;
  const bound = bindingOf(step, "workflow");
  const name = step.workflowId ?? bound.literalText;
  if (name === undefined) return null;
  if (name !== (bound.literalText ?? name)) {
    bound.report("S303", `This names another workflow than "workflow_id: ${name}" does.`, "Keep one of the two.");
  }

  const site = step.workflowId === null ? bound : step.block.at("workflow_id");
  const to = catalog.get(name);
  if (to) return { from, to, step, site };
  if (name.includes("/")) from.context.features.since12(site, "Invoking a workflow of another catalog");
  site.report(
    "W607",
    `The catalog has no workflow "${name}".`,
    didYouMean(name, catalog.keys(), "Add it to the catalog."),
  );
  return null;
}

function checkCall({ step, to, site }: Call): void {
  const { name, triggers, code } = to.workflow;
  if (triggers.length > 0 && !triggers.some(({ kind }) => kind === "invoke")) {
    site.report(
      "V107",
      `The triggers of "${name}" do not let it be invoked.`,
      'Add a trigger with "kind: invoke" to it.',
    );
  }

  const declared = to.context.inputs;
  const takes = (input: string): boolean => declared.has(input) || code?.openInputs === true;
  const item = step.forEach?.as;
  if (item && !takes(item)) {
    const fix = didYouMean(item, declared.keys(), `Declare it in the inputs of "${name}".`);
    step.block.at("x-for-each").at("as").report("S303", `"${name}" has no input "${item}".`, fix);
  }
  const input = bindingOf(step, "input");
  if (!isObject(input.value)) return;
  for (const member of input.members().filter(({ key }) => !takes(key))) {
    const fix = didYouMean(member.key, declared.keys(), `Remove it, or declare it in the inputs of "${name}".`);
    member.report("S303", `"${name}" has no input "${member.key}".`, fix);
  }
  for (const key of requiredInputs(to.workflow.inputs)) {
    const member = input.at(key);
    if (key !== item && !member.present)
      member.report("S304", `"${name}" requires the input "${key}".`, 'Add it to "input".');
  }
}

/** To the standard a nested result is anything, so a slip in its name would quietly give null. */
function warnOfUnknownResults({ from: { context }, to, step }: Call): void {
  const stores = membersOfResult(to.workflow);
  if (!context.host || step.forEach || !stores) return;
  for (const { store, report } of context.outline.byStore.get(step.storeAs)?.resultsRead ?? []) {
    if (stores.includes(store)) continue;
    const fix = didYouMean(store, stores, `Its result has ${stores.join(", ") || "no members"}.`);
    report("INVOQ_UNKNOWN_RESULT", `"${to.workflow.name}" gives nothing as "${store}", so this is always null.`, fix);
  }
}

/** Null where they are not known before the run. */
function membersOfResult({ code, result, steps }: Workflow): string[] | null {
  const declared = member(code?.output, "properties");
  if (code) return isObject(declared) && code.output?.additionalProperties === false ? Object.keys(declared) : null;
  if (result) return result.kind === "map" ? result.entries.map(([key]) => key) : null;
  return steps.map(({ storeAs }) => storeAs);
}

function waitsItself({ wait, delayMs }: Step): boolean {
  return wait !== null || delayMs !== null;
}

/** Gates and failure modes roll back too. */
function performs(step: Step, capability: string): boolean {
  return (
    step.capability === capability || [...step.gates, ...step.failureModes].some(({ action }) => action === capability)
  );
}

function warnOfOverlap({ site }: CompiledWorkflow, one: string, other: string): void {
  const triggers = site.at("triggers").items();
  const overlap = triggers
    .map((trigger) => trigger.at("schedule").at("overlap"))
    .find(({ value }) => value === "allow_all");
  const message = `Runs of this workflow may overlap, so the ${one} of one can collide with the ${other} of another.`;
  overlap?.report("W623", message, "Use skip or buffer_one.");
}
