// Whether the reviewers of a quorum are as independent as it demands.
import { groupBy } from "../../../util/arrays.js";
import { isObject } from "../../../util/json.js";
import { didYouMean } from "../../../util/suggest.js";
import type { Quorum, Reference, Template } from "../../model.js";
import { referencesIn } from "../../resolve.js";
import type { Context } from "../context.js";
import type { Site } from "../site.js";
import { reachable } from "../workflows/graph.js";
import { bindingOf, runsBefore, type Compiled } from "../workflows/outline.js";

type Flow = { from: string; to: string };

export function checkIndependence(steps: Compiled[], context: Context): void {
  if (!steps.some(({ quorum }) => quorum)) return;
  const byIndex = new Map(steps.map((step) => [step.index, step]));
  const dependents = dependentsIn(steps);
  for (const step of steps) {
    if (!step.quorum) continue;
    const site = step.block.at("quorum");
    const reviewers = step.quorum.reviewers.flatMap((index) => byIndex.get(index) ?? []);
    checkAgents(site, reviewers);
    checkDemands(site, step.quorum, reviewers);

    for (const [list, barred] of forbiddenLists(site, reviewers)) {
      for (const entry of Array.isArray(list.value) ? list.items() : []) {
        if (typeof entry.value !== "string" || !isEarlierName(entry.value, entry, step, context)) continue;
        const tainted = dependents(entry.value);
        for (const { storeAs } of barred.filter((reviewer) => tainted.has(reviewer.storeAs))) {
          const message = `The reviewer "${storeAs}" depends on "${entry.value}", which it must not see.`;
          entry.report(
            "F504",
            message,
            `Keep "${entry.value}" out of its bindings, and out of the steps that they read.`,
          );
        }
      }
    }
  }
}

function checkAgents(site: Site, reviewers: Compiled[]): void {
  const agents = reviewers.flatMap((reviewer) => bindingOf(reviewer, "agent").literalText ?? []);
  for (const agent of agents.filter((one, index) => agents.indexOf(one) < index)) {
    const message = `The agent "${agent}" reviews more than once.`;
    site.at("reviewers").report("F504", message, "Give each review its own agent.");
  }
}

function checkDemands(site: Site, quorum: Quorum, reviewers: Compiled[]): void {
  const demands = { fresh_context: quorum.requireFreshContext, read_only: quorum.requireReadOnly };
  for (const [input, demanded] of Object.entries(demands)) {
    for (const { storeAs } of reviewers.filter((reviewer) => demanded && bindingOf(reviewer, input).value !== true)) {
      const message = `The reviewer "${storeAs}" does not bind "${input}: true".`;
      site.at(`require_${input}`).report("F504", message, 'Add that to its "input_bindings".');
    }
  }

  const families = new Set(reviewers.map((reviewer) => bindingOf(reviewer, "model_family").literalText));
  if (families.size === 0 || families.has(undefined)) return;
  for (const family of quorum.requireModelFamilies.filter((required) => !families.has(required))) {
    const fix = `Add a reviewer that binds "model_family: ${family}".`;
    site.at("require_model_families").report("F504", `No reviewer is of the model family "${family}".`, fix);
  }
}

/** Each list of forbidden names, with the reviewers that it binds. */
function forbiddenLists(quorum: Site, reviewers: Compiled[]): [Site, Compiled[]][] {
  const site = quorum.at("forbidden_inputs");
  if (!isObject(site.value)) return [[site, reviewers]];
  const names = reviewers.map(({ storeAs }) => storeAs);
  return site.members().map((list) => {
    if (!names.includes(list.key)) {
      const fix = didYouMean(list.key, names, 'Use a name from "reviewers".');
      list.report("V107", `"${list.key}" is not a reviewer of this quorum.`, fix);
    }
    return [list, reviewers.filter(({ storeAs }) => storeAs === list.key)];
  });
}

function isEarlierName(name: string, site: Site, step: Compiled, { inputs, outline }: Context): boolean {
  const producer = outline.byStore.get(name);
  if (inputs.has(name) || (producer && !producer.handler && runsBefore(producer, step))) return true;
  const fix = didYouMean(name, inputs.keys(), 'Name an input, or the "store_as" of an earlier step.');
  site.report("V107", `"${name}" is neither an input nor a step that runs before the quorum.`, fix);
  return false;
}

/** For a name, all that its value can flow into through bindings and injected context. */
function dependentsIn(steps: Compiled[]): (name: string) => Set<string> {
  const flowsOf = (template: Template, to: string): Flow[] =>
    referencesIn(template).map((reference) => ({ from: sourceOf(reference), to }));
  const flows = steps.flatMap(({ bindings, storeAs, failureModes }) => {
    const injected = failureModes.flatMap(({ recovery }) =>
      recovery?.kind === "loop" && recovery.inject.kind === "map" ? recovery.inject.entries : [],
    );
    return [
      ...flowsOf(bindings, storeAs),
      ...injected.flatMap(([key, template]) => flowsOf(template, `_recovery.${key}`)),
      ...injected.map(([key]) => ({ from: `_recovery.${key}`, to: "_recovery" })),
    ];
  });
  const bySource = groupBy(flows, ({ from }) => from);
  const readersOf = (name: string): string[] => bySource.get(name)?.map(({ to }) => to) ?? [];
  const known = new Map<string, Set<string>>();
  return (name) => {
    const dependents = known.get(name) ?? reachable(readersOf(name), readersOf);
    known.set(name, dependents);
    return dependents;
  };
}

/** Injected keys are told apart, since each has a source of its own. */
function sourceOf({ root, path: [key] }: Reference): string {
  return root === "_recovery" && typeof key === "string" ? `${root}.${key}` : root;
}
