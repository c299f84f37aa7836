// Where only a number will do, 19.90 cannot have been meant as text.
import type { Path } from "../diagnostic.js";
import { ANY, withoutNull, type Type } from "../types/type.js";
import type { CompiledWorkflow } from "./workflows/workflow.js";

/** Whether `path` leads to a binding that its capability takes as a number. */
export function isBoundNumber(catalog: ReadonlyMap<string, CompiledWorkflow>, path: Path): boolean {
  const [workflow, list, index, block, ...inside] = path.map(String);
  const step = catalog.get(workflow ?? "")?.context.outline.steps[Number(index)];
  if (!step || list !== "steps" || block !== "input_bindings") return false;
  const { kind } = inside.reduce(descend, step.contract.input);
  return kind === "number" || kind === "integer";
}

function descend(type: Type, key: string): Type {
  if (type.kind === "array") return withoutNull(type.items);
  return type.kind === "object" ? withoutNull(type.fields.get(key)?.type ?? type.rest ?? ANY) : ANY;
}
