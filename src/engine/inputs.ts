import type { Input, Workflow } from "../language/model.js";
import { requiredInputs } from "../language/schemas/plain-schema.js";
import { flawOfType, isOnlyType } from "../language/types/simple-schema.js";
import { member, own, type Json, type JsonObject } from "../util/json.js";
import { hint } from "../util/suggest.js";
import type { Plan, Program } from "./program.js";

/** Why the workflow cannot start with these inputs, or null. Only names are checked. */
function problemWithInputs({ name, inputs, code }: Workflow, given: JsonObject): string | null {
  const declared = inputs.map((input) => input.name);
  const unknown = Object.keys(given).find((key) => !declared.includes(key));
  if (unknown !== undefined && !code?.openInputs) {
    return `workflow '${name}' declares no input '${unknown}'; ${hint(unknown, declared, "it takes")}`;
  }
  const missing = requiredInputs(inputs).find((input) => !Object.hasOwn(given, input));
  return missing === undefined ? null : `workflow '${name}' needs the input '${missing}'; pass it`;
}

function problemWithValue({ workflow, checks }: Plan, input: Input, value: Json): string | null {
  const check = checks.get(input);
  if (!check && !isOnlyType(input.schema))
    throw new Error(`the input schemas of workflow '${workflow.name}' have not been compiled`);
  const flaw = check ? check(value) : flawOfType(input, value, `input/${input.name}`);
  return flaw && `workflow '${workflow.name}' checks its inputs, and ${flaw}`;
}

function problemWithValues(plan: Plan, given: JsonObject, checking: Checking): string | null {
  const { inputs, checkInputs, checkInputsOnEntry } = plan.workflow;
  if (!{ entry: checkInputs || checkInputsOnEntry, nested: checkInputs, names: false }[checking]) return null;
  const problems = inputs
    .filter(({ name }) => Object.hasOwn(given, name))
    .map((input) => problemWithValue(plan, input, member(given, input.name)));
  return problems.find((problem) => problem !== null) ?? null;
}

/** Values are checked by the workflow's rule for what enters from outside, by that for a nested run, or not at all. */
export type Checking = "entry" | "nested" | "names";

export function problemWithCall(
  program: Program,
  name: string,
  given: JsonObject,
  checking: Checking = "nested",
): string | null {
  const plan = program.find(name);
  if (plan) return problemWithInputs(plan.workflow, given) ?? problemWithValues(plan, given, checking);
  return `the catalog has no workflow '${name}'; ${hint(name, program.names, "it has")}`;
}

export function withDefaults({ inputs, code }: Workflow, given: JsonObject): JsonObject {
  const declared = Object.fromEntries(
    inputs.flatMap((input) => {
      const supplied = own(given, input.name);
      const value = supplied === undefined ? input.default : supplied;
      return value === undefined ? [] : [[input.name, value]];
    }),
  );
  return code ? { ...declared, ...given } : declared;
}
