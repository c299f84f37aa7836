import type { Reference } from "../../model.js";
import { formatPath, type ParsedReference } from "../../syntax/reference.js";
import { explainDeadEnd, follow } from "../../types/follow.js";
import { admitsNull, alternatives, ANY, fits, formatType, withoutNull, type Type } from "../../types/type.js";
import { withDetails, type Report } from "../site.js";

/** What a reference starts from: a store, an input or `_recovery`. */
export interface Root {
  type: Type;
  mayBeNull: boolean;
  /**
   * Whose schema it is. The standard's rules apply in full to `standard`. A `handler` never calls for an
   * annotation, and paths into an `unchecked` input cannot be wrong.
   */
  origin: "standard" | "handler" | "unchecked";
}

/** Finds the root of a reference, or reports why it is out of sight. */
export type Scope = (reference: Reference, report: Report) => Root | null;

export interface Inferred {
  type: Type;
  /** Where `type` comes from. */
  origin: Root["origin"] | "annotation";
  /** The length of the longest prefix of the path that can be null on its own account, or -1. */
  nullableAt: number;
}

/** Null when the reference leads nowhere, which has then been reported. */
export function infer({ reference, annotation }: ParsedReference, scope: Scope, report: Report): Inferred | null {
  const reportOnReference = withDetails(report, { ref: reference.text });
  const root = scope(reference, reportOnReference);
  const found = root && walk(reference, root, reportOnReference);
  if (!found || !annotation) return found;

  if (!alternatives(withoutNull(found.type)).some((option) => fits(option, annotation))) {
    const [actual, annotated] = [formatType(found.type), formatType(annotation)];
    const message = `${formatPath(reference.root, reference.path)} is ${actual}, but is annotated as ${annotated}.`;
    const details = { expected_type: annotated, actual_type: actual };
    reportOnReference("B203", message, `Annotate it as ${actual}, or refer to another field.`, details);
  }
  const nullableAt = admitsNull(annotation) ? reference.path.length : found.nullableAt;
  return { type: annotation, origin: "annotation", nullableAt };
}

export function reportAmbiguous({ text, root, path }: Reference, type: Type, example: string, report: Report): void {
  const message = `The type of ${text} is ambiguous: its schema says ${formatType(type)}.`;
  report("B204", message, `Annotate it, in quotes, as in "\${${formatPath(root, path)}: ${example}}".`, { ref: text });
}

function walk({ root: name, path }: Reference, root: Root, report: Report): Inferred | null {
  const { origin } = root;
  let { type } = root;
  let nullableAt = root.mayBeNull || admitsNull(type) ? 0 : -1;
  for (const [depth, segment] of path.entries()) {
    const hop = follow(type, segment);
    if (!hop && origin !== "unchecked") {
      const { reason, fix } = explainDeadEnd(type, segment);
      report("B201", `${formatPath(name, path.slice(0, depth))} ${reason}.`, fix);
      return null;
    }
    const trusted = hop?.presence === "always" || (hop?.presence === "unknown" && origin === "handler");
    if (!trusted) nullableAt = depth + 1;
    type = hop?.type ?? ANY;
  }
  return { type, origin, nullableAt };
}
