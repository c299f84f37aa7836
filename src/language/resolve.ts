import { member, setMember, type Json } from "../util/json.js";
import type { Reference, Segment, Step, Template } from "./model.js";

/** The value of a store, an input or `_recovery`; null when there is none. What it throws reaches the caller. */
export type Lookup = (root: string) => Json;

/** A path that leads nowhere reads null. */
export function resolveReference(reference: Reference, lookup: Lookup): Json {
  return reference.path.reduce(descend, lookup(reference.root));
}

export function resolveTemplate(template: Template, lookup: Lookup): Json {
  switch (template.kind) {
    case "literal":
      return template.value;
    case "reference":
      return resolveReference(template.reference, lookup);
    case "text":
      return template.parts
        .map((part) => (typeof part === "string" ? part : asText(resolveReference(part, lookup))))
        .join("");
    case "list":
      return template.items.map((item) => resolveTemplate(item, lookup));
    case "map": {
      const object = {};
      for (const [key, value] of template.entries) setMember(object, key, resolveTemplate(value, lookup));
      return object;
    }
  }
}

const referencesInText = new WeakMap<Template, Reference[]>();

/** The references inside text that read null, which `resolveTemplate` writes out as "null". */
export function absentInText(template: Template, lookup: Lookup): Reference[] {
  let inText = referencesInText.get(template);
  if (!inText) {
    inText = leavesOf(template).flatMap((leaf) => (leaf.kind === "text" ? referencesIn(leaf) : []));
    referencesInText.set(template, inText);
  }
  return inText.filter((reference) => resolveReference(reference, lookup) === null);
}

export function referencesIn(template: Template): Reference[] {
  return leavesOf(template).flatMap((leaf) => {
    if (leaf.kind === "text") return leaf.parts.filter((part) => typeof part !== "string");
    return leaf.kind === "reference" ? [leaf.reference] : [];
  });
}

/** All that the step is given. */
export function inputsOf({ bindings, forEach }: Pick<Step, "bindings" | "forEach">): Template[] {
  return forEach ? [bindings, forEach.items] : [bindings];
}

export function inputReferencesOf(step: Pick<Step, "bindings" | "forEach">): Reference[] {
  return inputsOf(step).flatMap(referencesIn);
}

function leavesOf(template: Template): Template[] {
  if (template.kind === "list") return template.items.flatMap(leavesOf);
  return template.kind === "map" ? template.entries.flatMap(([, value]) => leavesOf(value)) : [template];
}

function descend(value: Json, segment: Segment): Json {
  if (typeof segment === "string") return member(value, segment);
  if (!Array.isArray(value)) return null;
  if (typeof segment === "number") return value[segment] ?? null;
  return value.slice(segment.from ?? 0, segment.to ?? value.length);
}

function asText(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}
