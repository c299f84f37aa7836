import { equal, isObject, type Json } from "../util/json.js";
import type { Comparison, Expression } from "./model.js";
import { resolveReference, type Lookup } from "./resolve.js";

// An error is a value here, not an exception: `&&` and `||` can absorb it, and a lookup's own exceptions pass through.
type Outcome<T> = { value: T } | { error: string };

/** `error` explains an R405. */
export function evaluate(expression: Expression, lookup: Lookup): Outcome<boolean> {
  const outcome = valueOf(expression, lookup);
  if ("error" in outcome) return outcome;
  const { value } = outcome;
  return typeof value === "boolean" ? { value } : { error: `expected true or false, but got ${kindOf(value)}` };
}

function valueOf(expression: Expression, lookup: Lookup): Outcome<Json> {
  switch (expression.kind) {
    case "literal":
      return { value: expression.value };
    case "reference":
      return { value: resolveReference(expression.reference, lookup) };
    case "not": {
      const operand = evaluate(expression.operand, lookup);
      return "error" in operand ? operand : { value: !operand.value };
    }
    case "and":
      return chain(expression.operands, false, lookup);
    case "or":
      return chain(expression.operands, true, lookup);
    case "compare": {
      const left = valueOf(expression.left, lookup);
      if ("error" in left) return left;
      const right = valueOf(expression.right, lookup);
      return "error" in right ? right : compare(expression.operator, left.value, right.value);
    }
  }
}

/** One `decisive` operand settles the chain, even when an earlier one erred. */
function chain(operands: Expression[], decisive: boolean, lookup: Lookup): Outcome<boolean> {
  let firstError: Outcome<boolean> | undefined;
  for (const operand of operands) {
    const outcome = evaluate(operand, lookup);
    if ("error" in outcome) firstError ??= outcome;
    else if (outcome.value === decisive) return outcome;
  }
  return firstError ?? { value: !decisive };
}

function compare(operator: Comparison, left: Json, right: Json): Outcome<boolean> {
  if (operator === "==") return { value: equal(left, right) };
  if (operator === "!=") return { value: !equal(left, right) };
  if (operator === "in") return contains(right, left);
  const sign = order(left, right);
  if (sign === null) return { error: `"${operator}" cannot order ${kindOf(left)} and ${kindOf(right)}` };
  return { value: { "<": sign < 0, "<=": sign <= 0, ">": sign > 0, ">=": sign >= 0 }[operator] };
}

function contains(collection: Json, item: Json): Outcome<boolean> {
  if (Array.isArray(collection)) return { value: collection.some((element) => equal(element, item)) };
  if (isObject(collection)) return { value: typeof item === "string" && Object.hasOwn(collection, item) };
  return { error: `"in" needs a list or a map on its right, but got ${kindOf(collection)}` };
}

function order(left: Json, right: Json): number | null {
  if (typeof left === "number" && typeof right === "number") return left - right;
  if (typeof left === "boolean" && typeof right === "boolean") return Number(left) - Number(right);
  // UTF-8 bytes sort by code point, whereas JavaScript's `<` sorts by UTF-16 unit.
  if (typeof left === "string" && typeof right === "string") return Buffer.from(left).compare(Buffer.from(right));
  return null;
}

function kindOf(value: Json): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "a list";
  return isObject(value) ? "a map" : `a ${typeof value}`;
}
