// invoq's `x-` fields for limits and fan-out.
import { isObject } from "../../../util/json.js";
import { didYouMean } from "../../../util/suggest.js";
import type { ForEach, Limit } from "../../model.js";
import { formatType, overlaps, typeOfValue, withoutNull } from "../../types/type.js";
import { expectAbsent, readBlock } from "../block.js";
import type { Context } from "../context.js";
import type { Scope } from "../references/infer.js";
import type { StepScope } from "../references/scope.js";
import { compileTemplate } from "../references/template.js";
import type { Site } from "../site.js";
import { bindingOf } from "../workflows/outline.js";
import * as shapes from "../../shapes.js";

const DEFAULT_CONCURRENCY = 10;

export function compileForEach(site: Site, scope: StepScope): ForEach | null {
  const { step } = scope;
  if (step.capability !== "invoke") expectAbsent(site, "belongs on an invoke step");
  const block = step.capability === "invoke" ? readBlock(site, shapes.forEach) : null;
  if (!block) return null;

  const { template: items, type } = compileTemplate(block.at("items"), scope.before);
  if (block.at("items").present && !overlaps(withoutNull(type), typeOfValue([]))) {
    block.at("items").report("B203", `"items" must be a list, but is ${formatType(type)}.`, "Refer to a list.");
  }
  const as = block.get("as") ?? "";
  const input = bindingOf(step, "input");
  if (isObject(input.value)) expectAbsent(input.at(as), "is the input that each item is passed as");
  return {
    items,
    as,
    concurrency: block.get("concurrency") ?? DEFAULT_CONCURRENCY,
    onError: block.get("on_error") ?? "stop",
  };
}

/** A place is taken before any step runs, so a key can read inputs only. */
export function compileLimits(site: Site, { inputs }: Context): Limit[] {
  const inputsOnly: Scope = ({ root }, report) => {
    const input = inputs.get(root);
    if (input) return input.root;
    const fix = didYouMean(root, inputs.keys(), "Declare it as one.");
    report("B202", `"${root}" is not an input, and a key can read nothing else.`, fix);
    return null;
  };
  const seen = new Set<unknown>();
  return site.items().flatMap((item) => {
    const block = readBlock(item, shapes.limit);
    const [keySite, written] = [item.at("key"), block?.get("key")];
    const key = written === undefined ? null : compileTemplate(keySite, inputsOnly).template;
    if (key?.kind === "literal") {
      const fix = 'Refer to an input, as in "${customer}", or remove it.';
      keySite.report("S303", "This key is the same for every run.", fix);
    }
    if (block && seen.has(written))
      item.report("S303", "An earlier limit counts the same runs.", "Keep the lower one.");
    seen.add(written);
    return block ? [{ limit: block.get("limit") ?? 1, key }] : [];
  });
}
