// A first look at the steps: just enough to say what each may refer to, before any reference is checked.
import { groupBy } from "../../../util/arrays.js";
import { isObject } from "../../../util/json.js";
import { didYouMean } from "../../../util/suggest.js";
import type { Step } from "../../model.js";
import { OPEN_CONTRACT, type Contract, type Contracts } from "../../types/contracts.js";
import { readBlock, type BlockOf } from "../block.js";
import type { Report, Site } from "../site.js";
import * as shapes from "../../shapes.js";

/** A name that is absent or faulty is "". */
export interface Draft extends Pick<Step, "index" | "capability" | "domain" | "storeAs" | "handler" | "parallelGroup"> {
  block: BlockOf<typeof shapes.step>;
  /** `OPEN_CONTRACT` when the capability is unknown. */
  contract: Contract;
  /** Its store may be null for later steps. */
  skippable: boolean;
  /** Of an `invoke` step: what others read of its `result`, to be checked once its target is known. */
  resultsRead: { store: string; report: Report }[];
}

/** A compiled step that still knows where it was written. */
export interface Compiled extends Step {
  block: Draft["block"];
}

export interface Outline {
  steps: Draft[];
  byStore: ReadonlyMap<string, Draft>;
  /** Handlers are left out. */
  byCapability: ReadonlyMap<string, Draft[]>;
}

export type Placed = Pick<Step, "index" | "parallelGroup">;

export function areSiblings(left: Placed, right: Placed): boolean {
  return left.index !== right.index && left.parallelGroup !== null && left.parallelGroup === right.parallelGroup;
}

export function runsBefore(earlier: Placed, later: Placed): boolean {
  return earlier.index < later.index && !areSiblings(earlier, later);
}

export function bindingOf({ block }: Pick<Draft, "block">, name: string): Site {
  return block.at("input_bindings").at(name);
}

export function readOutline(site: Site, contracts: Contracts): Outline {
  const steps = site.items().flatMap((item, index) => readDraft(item, index, contracts) ?? []);
  const byStore = new Map<string, Draft>();
  for (const step of steps) {
    const first = byStore.get(step.storeAs);
    if (first) reportDuplicate(step, first);
    else if (step.storeAs !== "") byStore.set(step.storeAs, step);
  }
  const inFlow = steps.filter(({ handler }) => !handler);
  return { steps, byStore, byCapability: groupBy(inFlow, ({ capability }) => capability) };
}

function readDraft(site: Site, index: number, contracts: Contracts): Draft | null {
  const block = isObject(site.value) ? readBlock(site, shapes.step, (name) => name === "capability") : null;
  if (!block) {
    site.report("V103", "A step must be a mapping.", 'Give it "capability", "purpose" and "store_as".');
    return null;
  }
  const written = block.at("capability").value;
  const capability = typeof written === "string" ? written : "";
  const domain = block.get("domain") ?? null;
  const contract = contracts.find(capability, domain);
  if (!contract) reportCapability(block.at("capability"), contracts);

  const wantsHandler = block.get("handler") === true;
  const handler = wantsHandler && capability === "invoke";
  if (wantsHandler && !handler) {
    block
      .at("handler")
      .report("S303", "Only an invoke step can be a handler.", "Move it to a workflow, and invoke that.");
  }
  const group = block.get("parallel_group") ?? null;
  return {
    index,
    block,
    capability,
    domain,
    contract: contract ?? OPEN_CONTRACT,
    storeAs: block.get("store_as") ?? "",
    handler,
    parallelGroup: handler ? null : group,
    skippable: isSkippable(block),
    resultsRead: [],
  };
}

function isSkippable(block: Draft["block"]): boolean {
  const gates = block.at("gates").items();
  return (
    (block.at("condition").present && block.get("skip_if_false") !== false) ||
    gates.some((gate) => gate.at("action").value === "skip" && gate.at("phase").value !== "after")
  );
}

function reportCapability(site: Site, { ids }: Contracts): void {
  if (typeof site.value === "string") {
    const fix = didYouMean(site.value, ids, "Use a standard capability, or declare this one in the handlers module.");
    site.report("V101", `There is no capability "${site.value}".`, fix);
  } else {
    site.report("V103", 'A step must name its "capability".', 'Write its id, as in "capability: retrieve".');
  }
}

function reportDuplicate({ block, storeAs }: Draft, first: Draft): void {
  const message = `An earlier ${first.capability} step is already stored as "${storeAs}".`;
  block.at("store_as").report("V104", message, "Rename one of them.", { store_as: storeAs, first_step: first.index });
}
