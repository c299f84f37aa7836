// What a step's references and expressions see.
import { evaluate } from "../language/evaluate.js";
import type { Condition, Template } from "../language/model.js";
import { resolveTemplate, type Lookup } from "../language/resolve.js";
import { isObject, MAX_DEPTH, member, type Json, type JsonObject } from "../util/json.js";
import type { Cells } from "./cells.js";
import { returned } from "./history.js";
import { note, type At } from "./machine.js";
import type { Plan } from "./program.js";
import { frameInputs, recoveryContexts, stepInputs, stepKey, stores } from "./state.js";

const VALUES_PER_TEMPLATE = 4;

/** An earlier store, then an input, then `_recovery`. `reader` is the step that reads; none reads from the end. */
export function lookupIn(cells: Cells, plan: Plan, frame: number, reader = Infinity): Lookup {
  return (root) => {
    if (root === "_recovery") return recoveryContexts.find(cells, frame) ?? null;
    const producer = plan.producerOf(root);
    const isInput = plan.workflow.inputs.some(({ name }) => name === root);
    if (producer && (producer.index <= reader || !isInput)) {
      const store = stores.find(cells, stepKey(frame, producer.index));
      if (store !== undefined || producer.index < reader || !isInput) return store ?? null;
    }
    return member(frameInputs.find(cells, frame), root);
  };
}

export function scopeOf({ machine, frame, step, pass }: At): Lookup {
  // The function has worked out all that its call needs.
  if (pass.call) return () => stepInputs.get(machine.cells, stepKey(frame.id, step.index));
  return lookupIn(machine.cells, machine.planOf(frame), frame.id, step.handler ? Infinity : step.index);
}

/** The object, or else what is wrong with it: a template can join and wrap values that were each within the limits. */
export function resolveObject(at: At, template: Template): JsonObject | string {
  const value = resolveTemplate(template, scopeOf(at));
  const most = VALUES_PER_TEMPLATE * at.machine.program.maxValueBytes;
  let size = 0;
  const excess = (item: Json, depth: number): string | null => {
    size += typeof item === "string" ? item.length : 1;
    if (size > most) return `larger than the limit of ${most} bytes; pass references instead`;
    if (item === null || typeof item !== "object") return null;
    if (depth === MAX_DEPTH) return `nested over ${MAX_DEPTH} deep`;
    return Object.values(item).reduce<string | null>((found, child) => found ?? excess(child, depth + 1), null);
  };
  return excess(value, 0) ?? (isObject(value) ? value : {});
}

/** Null when the expression errs. Each caller decides which way is safe. */
export function holds(at: At, condition: Condition, site: string): boolean | null {
  const result = evaluate(condition.expression, scopeOf(at));
  if ("value" in result) return result.value;
  note(at, "expression_error", { site, code: "R405", message: result.error });
  return null;
}

/** A frame's stores as `[store_as, output]`, in step order. Steps that were skipped or deferred have none. */
export function outputsOf(cells: Cells, plan: Plan, frame: number): [string, Json][] {
  const { steps } = plan.workflow;
  const outputs = stores.findAll(
    cells,
    steps.map(({ index }) => stepKey(frame, index)),
  );
  return steps.flatMap(({ index, storeAs }): [string, Json][] => {
    const output = outputs[index];
    return output === undefined ? [] : [[storeAs, output]];
  });
}

/** What the frame gives its caller. A workflow that declares its result has none unless it has completed. */
export function resultOf(cells: Cells, plan: Plan, frame: number, completed: boolean): Json {
  const { code, result } = plan.workflow;
  if (!code && !result) return Object.fromEntries(outputsOf(cells, plan, frame));
  if (!completed) return {};
  return result ? resolveTemplate(result, lookupIn(cells, plan, frame)) : returned.get(cells, frame);
}
