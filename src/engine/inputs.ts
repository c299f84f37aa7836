import { own, type JsonObject } from "../language/json.js";
import type { Workflow } from "../language/model.js";
import { hint } from "../language/suggest.js";
import type { Plan, Program } from "./program.js";

/** Why the workflow cannot start with these inputs, or null. Only names are checked. */
function problemWithInputs({ name, inputs }: Workflow, given: JsonObject): string | null {
  const declared = inputs.map((input) => input.name);
  const unknown = Object.keys(given).find((key) => !declared.includes(key));
  if (unknown !== undefined) {
    return `workflow '${name}' declares no input '${unknown}'; ${hint(unknown, declared, "it takes")}`;
  }
  const missing = inputs.find((input) => input.required && !("default" in input) && !Object.hasOwn(given, input.name));
  return missing ? `workflow '${name}' needs the input '${missing.name}'; pass it` : null;
}

function problemWithValues({ workflow, checkValues }: Plan, given: JsonObject): string | null {
  if (!workflow.checkInputs) return null;
  if (!checkValues) throw new Error(`the input schemas of workflow '${workflow.name}' have not been compiled`);
  const flaw = checkValues(given);
  return flaw && `workflow '${workflow.name}' checks its inputs, and ${flaw}`;
}

/** @param values Whether to check them too, where the workflow asks for that. */
export function problemWithCall(program: Program, name: string, given: JsonObject, values = true): string | null {
  const plan = program.find(name);
  if (plan) return problemWithInputs(plan.workflow, given) ?? (values ? problemWithValues(plan, given) : null);
  return `the catalog has no workflow '${name}'; ${hint(name, program.names, "it has")}`;
}

export function withDefaults({ inputs }: Workflow, given: JsonObject): JsonObject {
  return Object.fromEntries(
    inputs.flatMap((input) => {
      const supplied = own(given, input.name);
      const value = supplied === undefined ? input.default : supplied;
      return value === undefined ? [] : [[input.name, value]];
    }),
  );
}
