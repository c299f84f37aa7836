import { equal, type Json } from "../../../util/json.js";
import { didYouMean } from "../../../util/suggest.js";
import type { Quorum, Reference } from "../../model.js";
import { readBlock, type BlockOf } from "../block.js";
import type { StepScope } from "../references/scope.js";
import { compileReference } from "../references/template.js";
import type { Site } from "../site.js";
import { refuseIdentityMember } from "../workflows/features.js";
import { bindingOf, runsBefore, type Draft } from "../workflows/outline.js";
import { checkModelFamily } from "./standard-inputs.js";
import * as shapes from "../../shapes.js";

type QuorumBlock = BlockOf<typeof shapes.quorum>;

export function compileQuorum(site: Site, scope: StepScope): Quorum | null {
  const { step, context } = scope;
  context.features.needs(site, "quorum@1");
  const block = readBlock(site, shapes.quorum);
  if (!block) return null;
  if (step.capability !== "constrain" || bindingOf(step, "action_on_violation").value !== "block") {
    const fix = 'Put it on a constrain step that binds "action_on_violation: block".';
    site.report("S303", "A quorum on this step could not stop anything.", fix);
  }
  refuseIdentityMember(block.at("require_distinct_identities"));
  block.get("forbidden_inputs");
  block.at("require_model_families").items().forEach(checkModelFamily);

  const names = block.get("reviewers");
  const reviewers = (names ?? []).flatMap(
    (name, index) => findReviewer(name, block.at("reviewers").at(index), scope) ?? [],
  );
  return {
    verdicts: compileVerdicts(block.at("verdicts"), scope),
    reviewers: reviewers.map(({ index }) => index),
    ...readVocabulary(block),
    minPass: readThreshold(block, "min_pass", names),
    minFull: readThreshold(block, "min_full", names),
    pinnedTo: compileReference(block.at("pinned_to"), scope.before),
    requireFreshContext: block.get("require_fresh_context") ?? false,
    requireReadOnly: block.get("require_read_only") ?? false,
    requireModelFamilies: block.get("require_model_families") ?? [],
  };
}

function findReviewer(name: string, site: Site, { step, context, reads }: StepScope): Draft | null {
  const { byStore } = context.outline;
  const reviewer = byStore.get(name);
  reads.add(name);
  if (reviewer?.capability === "delegate" && runsBefore(reviewer, step)) return reviewer;
  const fix = 'Name a reviewer by the "store_as" of its delegate step.';
  const message = `"${name}" is not a delegate step that runs before this one.`;
  site.report("V107", message, reviewer ? fix : didYouMean(name, byStore.keys(), fix));
  return null;
}

function compileVerdicts(site: Site, scope: StepScope): Reference[] {
  const sites = Array.isArray(site.value) ? site.items() : [site];
  if (sites.length === 0) site.report("S303", '"verdicts" is empty.', "Refer to where the verdicts are.");
  return sites.map((each) => compileReference(each, scope.before));
}

function readVocabulary(block: QuorumBlock): Pick<Quorum, "vocabulary" | "passValues" | "blockingValues"> {
  const vocabulary = block.get("vocabulary");
  const passValues = block.get("pass_values") ?? [];
  const blockingValues = block.get("blocking_values") ?? [];
  const has = (values: Json[], value: Json): boolean => values.some((other) => equal(other, value));

  for (const name of ["pass_values", "blocking_values"] as const) {
    for (const [index, value] of (block.get(name) ?? []).entries()) {
      const site = block.at(name).at(index);
      if (vocabulary && !has(vocabulary, value)) {
        site.report("S303", `${JSON.stringify(value)} is not in the vocabulary.`, "Add it there, or remove it here.");
      } else if (name === "blocking_values" && has(passValues, value)) {
        site.report("S303", `${JSON.stringify(value)} cannot both pass and block.`, "Remove it from one of the lists.");
      }
    }
  }
  return { vocabulary: vocabulary ?? [], passValues, blockingValues };
}

function readThreshold(block: QuorumBlock, name: "min_pass" | "min_full", reviewers: string[] | undefined): number {
  const threshold = block.get(name) ?? 0;
  if (reviewers && threshold > reviewers.length) {
    const message = `"${name}" asks for ${threshold} reviewers, but there are ${reviewers.length}.`;
    block.at(name).report("S303", message, "Lower it, or add reviewers.");
  }
  return threshold;
}
