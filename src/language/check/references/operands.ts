// The static rules of expressions: which operands each operator takes, and which of them may be null.
import { equal, isObject } from "../../../util/json.js";
import type { Expression, Reference } from "../../model.js";
import type { ParsedExpression } from "../../syntax/expression.js";
import { formatPath } from "../../syntax/reference.js";
import {
  alternatives,
  ANY,
  fits,
  formatType,
  overlaps,
  typeOfValue,
  withoutNull,
  type Type,
} from "../../types/type.js";
import { withDetails, type Report } from "../site.js";
import { infer, reportAmbiguous, type Inferred, type Scope } from "./infer.js";

type Compare = Extract<Expression, { kind: "compare" }>;

/** References that an earlier operand has shown not to be null. */
type Guards = readonly Reference[];

interface Operand {
  node: Expression;
  /** `any` for a reference that has already been reported. */
  type: Type;
  needsAnnotation: boolean;
  mayBeNull: boolean;
}

const BOOLEAN: Type = { kind: "boolean" };
const STRING: Type = { kind: "string" };
const ORDERED_AS: Partial<Record<Type["kind"], string>> = {
  number: "number",
  integer: "number",
  string: "string",
  boolean: "boolean",
};

export function checkOperands(parsed: ParsedExpression, scope: Scope, report: Report): void {
  new OperandChecker(parsed, scope, report).expectBoolean(parsed.expression, []);
}

class OperandChecker {
  constructor(
    private readonly parsed: ParsedExpression,
    private readonly scope: Scope,
    private readonly report: Report,
  ) {}

  expectBoolean(node: Expression, guards: Guards): void {
    const operand = this.#operand(node, guards);
    if (kindsOf(operand).every((kind) => kind === "boolean")) return this.#expectKnown(operand, "boolean");
    const message = `Expected true or false, but this is ${formatType(operand.type)}.`;
    this.#at(node)("B206", message, "Compare it with a value.");
  }

  #operand(node: Expression, guards: Guards): Operand {
    if (node.kind === "reference") return this.#reference(node, guards);
    if (node.kind === "not") this.expectBoolean(node.operand, guards);
    if (node.kind === "and" || node.kind === "or") this.#chain(node.kind, node.operands, guards);
    if (node.kind === "compare")
      this.#compare(node, this.#operand(node.left, guards), this.#operand(node.right, guards));
    const type = node.kind === "literal" ? typeOfValue(node.value) : BOOLEAN;
    return { node, type, needsAnnotation: false, mayBeNull: false };
  }

  #reference(node: Extract<Expression, { kind: "reference" }>, guards: Guards): Operand {
    const { reference } = node;
    const annotation = this.parsed.references.find((parsed) => parsed.reference === reference)?.annotation ?? null;
    const inferred = infer({ reference, annotation }, this.scope, this.#at(node));
    if (!inferred) return { node, type: ANY, needsAnnotation: false, mayBeNull: false };
    const { type, origin } = inferred;
    return {
      node,
      type,
      needsAnnotation: type.kind === "any" && (origin === "standard" || origin === "unchecked"),
      mayBeNull: inferred.nullableAt >= 0 && !guards.some((guard) => clears(guard, reference, inferred)),
    };
  }

  #chain(kind: "and" | "or", operands: Expression[], outer: Guards): void {
    const guards = [...outer];
    for (const operand of operands) {
      this.expectBoolean(operand, guards);
      guards.push(...guardsOf(operand, kind));
    }
  }

  #compare(node: Compare, left: Operand, right: Operand): void {
    if (node.operator === "in") {
      this.#membership(node, left, right);
    } else if (node.operator !== "==" && node.operator !== "!=") {
      this.#ordering(node, left, right);
    } else if (!canEqual(left, right)) {
      const message = `This compares ${formatType(left.type)} with ${formatType(right.type)}, which are never equal.`;
      this.#at(node)("W611", message, "Compare values of the same type.");
    }
  }

  #ordering(node: Compare, left: Operand, right: Operand): void {
    const [kind = "number", ...others] = [left, right].flatMap(kindsOf).map((each) => ORDERED_AS[each] ?? null);
    if (kind === null || others.some((other) => other !== kind)) {
      const message = `"${node.operator}" cannot order ${formatType(left.type)} and ${formatType(right.type)}.`;
      this.#at(node)("B206", message, "Compare two numbers, two strings or two booleans.");
      return;
    }
    this.#expectKnown(left, kind);
    this.#expectKnown(right, kind);
  }

  #membership(node: Compare, left: Operand, right: Operand): void {
    if (kindsOf(right).some((kind) => kind !== "array" && kind !== "object")) {
      const message = `"in" needs a list or a map on its right, but this is ${formatType(right.type)}.`;
      this.#at(right.node)("B206", message, "Use == to compare with a single value.");
      return;
    }
    this.#expectKnown(right, "array<string>");
    if (!canContain(right, left)) {
      const message = `Nothing on the right of "in" can equal the ${formatType(left.type)} on its left.`;
      this.#at(node)("W611", message, "Look for a value of the type that the list holds, or for a string in a map.");
    }
  }

  /** For an operand with which null, or a value of another type, would be an error at run time. */
  #expectKnown({ node, type, needsAnnotation, mayBeNull }: Operand, wanted: string): void {
    if (node.kind !== "reference") return;
    const { text, root, path } = node.reference;
    if (needsAnnotation) {
      reportAmbiguous(node.reference, type, wanted, this.#at(node));
    } else if (mayBeNull) {
      const fix = `Test it first: \${${formatPath(root, path)}} != null && ...`;
      this.#at(node)("W610", `${text} may be null, which would be an error here.`, fix, { ref: text });
    }
  }

  #at(node: Expression): Report {
    return withDetails(this.report, { column: this.parsed.columns.get(node) });
  }
}

/** The kinds of value that an operand is known to take, apart from a null that is only possible. */
function kindsOf({ type }: Operand): Type["kind"][] {
  return type.kind === "any" ? [] : alternatives(withoutNull(type)).map(({ kind }) => kind);
}

/** The references that are not null once a chain of this kind has got past `node`. */
function guardsOf(node: Expression, chain: "and" | "or"): Reference[] {
  if (node.kind === chain) return node.operands.flatMap((operand) => guardsOf(operand, chain));
  if (node.kind !== "compare" || node.operator !== (chain === "and" ? "!=" : "==")) return [];
  const sides = [node.left, node.right];
  if (!sides.some((side) => side.kind === "literal" && side.value === null)) return [];
  return sides.flatMap((side) => (side.kind === "reference" ? [side.reference] : []));
}

function clears(guard: Reference, reference: Reference, { nullableAt }: Inferred): boolean {
  return (
    guard.root === reference.root &&
    guard.path.length >= nullableAt &&
    guard.path.every((segment, depth) => equal(segment, reference.path[depth] ?? null))
  );
}

function canEqual(left: Operand, right: Operand): boolean {
  if (right.node.kind === "literal") return canHold(left, right.type);
  return left.node.kind === "literal" ? canHold(right, left.type) : overlaps(left.type, right.type);
}

/** No integer is 0.5, but any reference can read null. */
function canHold({ node, type }: Operand, literal: Type): boolean {
  if (node.kind === "literal") return overlaps(type, literal);
  return fits(literal, type) || (literal.kind === "null" && node.kind === "reference");
}

function canContain(collection: Operand, item: Operand): boolean {
  const { node } = collection;
  if (node.kind === "literal" && Array.isArray(node.value)) {
    return node.value.some((value) => canHold(item, typeOfValue(value)));
  }
  if (node.kind === "literal" && isObject(node.value) && Object.keys(node.value).length === 0) return false;
  return withoutNull(collection.type).kind !== "object" || overlaps(item.type, STRING);
}
