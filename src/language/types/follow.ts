import { didYouMean } from "../../util/suggest.js";
import type { Segment } from "../model.js";
import { admitsNull, alternatives, ANY, formatType, union, withoutNull, type Type } from "./type.js";

/** Where one segment of a path leads. */
export interface Hop {
  type: Type;
  /** Whether the schema promises a value there, allows none, or does not know of it. */
  presence: "always" | "optional" | "unknown";
}

/** Null when no value of `type` has such a part. */
export function follow(type: Type, segment: Segment): Hop | null {
  const options = alternatives(withoutNull(type)).map((option) => followOne(option, segment));
  const hops = options.filter((hop) => hop !== null);
  const [first] = hops;
  if (!first) return null;
  const reached = union(hops.map((hop) => hop.type));
  const agreed = options.every((hop) => hop?.presence === first.presence);
  return { type: reached, presence: agreed && !admitsNull(reached) ? first.presence : "optional" };
}

/** Why `follow` found nothing, to complete a sentence about the value, and what to do. */
export function explainDeadEnd(type: Type, segment: Segment): { reason: string; fix: string } {
  const options = alternatives(withoutNull(type));
  const mismatch = `is ${formatType(type)}`;
  if (typeof segment !== "string") return { reason: `${mismatch}, not a list`, fix: "Remove the brackets." };
  if (options.some(({ kind }) => kind === "array")) {
    return { reason: "is a list, which has no fields", fix: `Pick an item first, as in [0].${segment}.` };
  }
  const fields = options.flatMap((option) => (option.kind === "object" ? [...option.fields.keys()] : []));
  const otherwise = fields.length > 0 ? `Its fields are ${fields.join(", ")}.` : `Remove ".${segment}".`;
  return {
    reason: fields.length > 0 ? `has no field "${segment}"` : `${mismatch}, with no fields`,
    fix: didYouMean(segment, fields, otherwise),
  };
}

function followOne(type: Type, segment: Segment): Hop | null {
  if (type.kind === "any") return { type: ANY, presence: "unknown" };
  if (typeof segment !== "string") {
    if (type.kind !== "array") return null;
    return typeof segment === "number" ? { type: type.items, presence: "optional" } : { type, presence: "always" };
  }
  if (type.kind !== "object") return null;
  const field = type.fields.get(segment);
  if (field) return { type: field.type, presence: field.required ? "always" : "optional" };
  return type.closed ? null : { type: type.rest ?? ANY, presence: "unknown" };
}
