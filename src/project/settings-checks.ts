// What the registry and the list of approvers may say that passes their shapes, and is still not what was meant.
import type { Registered } from "../agents/registry.js";
import { ignoredKeywords } from "../language/check/workflows/keywords.js";
import { diagnose, type Diagnostic } from "../language/diagnostic.js";
import { flagMeantBy } from "../language/safeguards.js";
import { invalidSetting } from "../language/settings-file.js";
import type { YamlFile } from "../language/yaml.js";
import { isObject } from "../util/json.js";

export function problemsWithOutputSchema({ entry, locate }: Registered): Diagnostic[] {
  return ignoredKeywords(entry.output_schema ?? {}).map(({ path, ...problem }) =>
    diagnose(problem, locate(["output_schema", ...path])),
  );
}

/** The registry's top level is open, since other tools keep their own members there. */
export function slipsInRegistry({ value, warnings, locate }: YamlFile): Diagnostic[] {
  const fix = 'Set "requires_approval" and its like on a step, and list people in approvers.yaml.';
  const safeguards = Object.keys(isObject(value) ? value : {})
    .filter((key) => !key.startsWith("x-") && flagMeantBy(key))
    .map((key) => invalidSetting(`"${key}" means nothing here.`, fix, locate([key], "key")));
  return [...safeguards, ...warnings.map(({ diagnostic }) => diagnostic)];
}
