// JSON Schema passes over what it does not know, so a slip in a schema would let every value through.
import { own, type JsonObject } from "../../../util/json.js";
import { didYouMean } from "../../../util/suggest.js";
import type { Path, Problem } from "../../diagnostic.js";
import { typesOf } from "../../schemas/plain-schema.js";
import { keywordsFor } from "../../schemas/schema-compiler.js";
import { schemasIn } from "../../schemas/subschemas.js";

const NOTES = /^(?:x-|examples?$|\$anchor$)/;
const UNCHECKED = ["format", "contentEncoding", "contentMediaType", "contentSchema"];
/** Each of these means nothing without one of its partners. */
const PARTNERS = {
  if: ["then", "else"],
  then: ["if"],
  else: ["if"],
  minContains: ["contains"],
  maxContains: ["contains"],
};

const ASYNC: Problem = { code: "S303", message: '"$async" is not supported in a schema.', fix: "Remove it." };

/** The keywords of a schema that check nothing, though they look as if they did. */
export function ignoredKeywords(root: JsonObject): (Problem & { path: Path })[] {
  const known = keywordsFor(root);
  return schemasIn(root).flatMap(({ schema, path }) =>
    Object.keys(schema).flatMap((keyword) => {
      const problem = keyword === "$async" ? ASYNC : problemWith(keyword, schema, known);
      return problem ? [{ ...problem, path: [...path, keyword] }] : [];
    }),
  );
}

function problemWith(keyword: string, schema: JsonObject, known: Map<string, string[]>): Problem | null {
  const ignored = (why: string, fix: string): Problem => ({
    code: "INVOQ_IGNORED_KEYWORD",
    message: `"${keyword}" is ignored: ${why}.`,
    fix,
  });
  const asNote = `name it "x-${keyword}" to keep it as a note`;
  if (NOTES.test(keyword) || (keyword === "required" && typeof schema.required === "boolean")) return null;
  if (UNCHECKED.includes(keyword)) return ignored("it only describes", `Check the value with "pattern", or ${asNote}.`);
  const appliesTo = known.get(keyword);
  if (!appliesTo) return ignored("it is no keyword", didYouMean(keyword, known.keys(), `Remove it, or ${asNote}.`));

  const partners = own(PARTNERS, keyword);
  if (partners?.every((partner) => !(partner in schema)))
    return ignored(`it needs "${partners.join('" or "')}"`, "Add that, or remove it.");
  const types = typesOf(schema).map((type) => (type === "integer" ? "number" : type));
  if (types.length === 0 || appliesTo.length === 0 || appliesTo.some((type) => types.includes(type))) return null;
  return ignored(`it applies to the type ${appliesTo.join(" or ")} only`, 'Correct it, or the "type" beside it.');
}
