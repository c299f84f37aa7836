import { isObject, type Json } from "../../../util/json.js";
import type { Reference, Template } from "../../model.js";
import { DOLLAR, parseReference, splitText } from "../../syntax/reference.js";
import { alternatives, ANY, formatType, isAmbiguous, typeOfValue, withoutNull, type Type } from "../../types/type.js";
import type { Site } from "../site.js";
import { infer, reportAmbiguous, type Inferred, type Scope } from "./infer.js";
import * as shapes from "../../shapes.js";

const MAX_DEPTH = 64;

/** Stands in for a reference that is absent or faulty, in a workflow that will therefore never run. */
const NO_REFERENCE: Reference = { text: "", root: "", path: [] };

export interface TypedTemplate {
  template: Template;
  type: Type;
  /** Set for a lone reference. */
  origin?: Inferred["origin"];
}

/** Only a capability's input is a typed consumer, which a reference of ambiguous type needs an annotation for. */
export type Consumer = "typed" | "untyped";

export function compileTemplate(site: Site, scope: Scope, consumer: Consumer = "untyped", depth = 1): TypedTemplate {
  const value = unmangled(site);
  if (typeof value === "string") return compileText(value, site, scope, consumer);
  const type = typeOfValue(value);
  if (typeof value !== "object" || value === null) return { template: { kind: "literal", value }, type };
  if (depth > MAX_DEPTH) {
    site.report("S303", `Values here are nested more than ${MAX_DEPTH} levels deep.`, "Flatten them.");
    return { template: { kind: "literal", value: null }, type };
  }
  const compile = (child: Site): Template => compileTemplate(child, scope, consumer, depth + 1).template;
  return {
    template: isObject(value) ? mapTemplate(site, compile) : { kind: "list", items: site.items().map(compile) },
    type,
  };
}

/** Entries are sorted, so that the order in which they were written is no part of the catalog's digest. */
export function mapTemplate(site: Site, compile: (member: Site) => Template): Template {
  return { kind: "map", entries: sortedEntries(site, compile) };
}

export function sortedEntries<T>(site: Site, compile: (member: Site) => T): [string, T][] {
  const entries = site.members().map((member): [string, T] => [member.key, compile(member)]);
  return entries.sort(([left], [right]) => (left < right ? -1 : 1));
}

/** For a member that must be one reference and nothing else. */
export function compileReference(site: Site, scope: Scope): Reference {
  const value = unmangled(site);
  if (typeof value !== "string") {
    site.read(shapes.reference);
    return NO_REFERENCE;
  }
  const [first = "", ...others] = splitText(value);
  if (first.startsWith("${") && others.length === 0) return checkReference(first, site, scope, "untyped").reference;
  site.report("S303", `"${value}" must be one reference and nothing else.`, "Write it like ${order.id}.");
  return NO_REFERENCE;
}

function compileText(text: string, site: Site, scope: Scope, consumer: Consumer): TypedTemplate {
  const type = typeOfValue(text);
  const parts = splitText(text)
    .map((part) => (part === DOLLAR ? "$" : part))
    .map((part) => (part.startsWith("${") ? checkReference(part, site, scope, consumer) : part));
  if (parts.every((part) => typeof part === "string"))
    return { template: { kind: "literal", value: parts.join("") }, type };
  const [only] = parts;
  if (parts.length === 1 && typeof only === "object") {
    const { reference, inferred } = only;
    return { template: { kind: "reference", reference }, type: inferred?.type ?? ANY, origin: inferred?.origin };
  }
  return {
    template: { kind: "text", parts: parts.map((part) => (typeof part === "string" ? part : part.reference)) },
    type,
  };
}

function checkReference(
  text: string,
  site: Site,
  scope: Scope,
  consumer: Consumer,
): { reference: Reference; inferred: Inferred | null } {
  const parsed = parseReference(text);
  if ("code" in parsed) {
    site.report(parsed.code, parsed.message, parsed.fix, { ref: text });
    return { reference: NO_REFERENCE, inferred: null };
  }
  const { reference } = parsed;
  const report = site.report.bind(site);
  const inferred = infer(parsed, scope, report);
  if (consumer === "untyped" || inferred?.origin !== "standard" || !isAmbiguous(inferred.type))
    return { reference, inferred };

  const [likely = ANY] = alternatives(withoutNull(inferred.type));
  reportAmbiguous(reference, inferred.type, formatType(likely).replace("any", "object"), report);
  return { reference, inferred: null };
}

/** YAML reads an unquoted `- ${a: string}` as a mapping from `${a` to `string}`. This joins it up again. */
function unmangled(site: Site): Json {
  const { value = null } = site;
  const [entry, second] = isObject(value) ? Object.entries(value) : [];
  if (!entry || second) return value;
  const [head, tail] = entry;
  if (typeof tail !== "string" || head.lastIndexOf("${") <= head.lastIndexOf("}")) return value;
  const text = `${head}: ${tail}`;
  site.report("W612", "YAML reads this annotated reference as a mapping.", `Put it in quotes: "${text}".`);
  return text;
}
