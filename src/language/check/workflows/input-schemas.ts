// The standard reads only the names of inputs. invoq checks their values, so their schemas have to be sound.
import { messageOf } from "../../../errors.js";
import { isObject } from "../../../util/json.js";
import { didYouMean, misspells } from "../../../util/suggest.js";
import type { Path } from "../../diagnostic.js";
import type { Input } from "../../model.js";
import { schemaOfInput, typesOf } from "../../schemas/plain-schema.js";
import { compile } from "../../schemas/schema-compiler.js";
import { schemasIn } from "../../schemas/subschemas.js";
import { flawOfType, isOnlyType, TYPES } from "../../types/simple-schema.js";
import type { Site } from "../site.js";
import { ignoredKeywords } from "./keywords.js";

const OPT_OUT = 'or say "x-check-inputs: false"';
/** These say how the input is given, and count even where its value is not checked. */
const DECLARING = ["required", "default"];

/** @param checked Whether its workflow checks values. */
export function checkInputSchema(site: Site, input: Input, checked: boolean): void {
  warnOfMisspeltMembers(site);
  if (checked && !isOnlyType(input.schema)) checkSchema(site, input);
  else if (input.default !== undefined) reportDefault(site, flawOfType(input, input.default, "it"));
}

function checkSchema(site: Site, input: Input): void {
  if (reportUnknownTypes(site, input)) return;
  for (const { path, code, message, fix } of ignoredKeywords(input.schema)) {
    if (path.length > 1 || !meantBy(String(path[0]))) nearest(site, path).report(code, message, fix);
  }
  try {
    const check = compile(schemaOfInput({ ...input, required: true }), "it");
    const { default: value, required } = input;
    if (value !== undefined && (required || value !== null)) reportDefault(site, check(value));
  } catch (error) {
    site.report("S303", `The schema of "${input.name}" is faulty: ${messageOf(error)}.`, `Correct it, ${OPT_OUT}.`);
  }
}

function reportUnknownTypes(site: Site, input: Input): boolean {
  const unknown = schemasIn(input.schema).flatMap(({ schema, path }) =>
    typesOf(schema).flatMap((type) => (typeof type === "string" && !TYPES.includes(type) ? [{ type, path }] : [])),
  );
  for (const { type, path } of unknown) {
    const fix = didYouMean(type, TYPES, `Use ${TYPES.join(", ")} or any, ${OPT_OUT}.`);
    nearest(site, [...path, "type"]).report("S303", `"${type}" is not a type.`, fix);
  }
  return unknown.length > 0;
}

function reportDefault(input: Site, flaw: string | null): void {
  if (flaw === null) return;
  const site = input.at("default");
  const fix =
    ["number", "boolean"].includes(typeof site.value) && flaw.includes("string")
      ? "Put it in quotes."
      : "Correct it, or the schema.";
  site.report("S303", `The default of "${input.key}" does not fit its schema: ${flaw}.`, fix);
}

function meantBy(key: string): string | undefined {
  return DECLARING.find((name) => name !== key && misspells(key, name));
}

/** `requird: true` would leave an input optional. */
function warnOfMisspeltMembers(input: Site): void {
  for (const member of isObject(input.value) ? input.members() : []) {
    const meant = meantBy(member.key);
    if (meant) member.report("INVOQ_MISSPELT_INPUT", `"${member.key}" means nothing here.`, `Did you mean "${meant}"?`);
  }
}

/** What came from a schema file is reported where the input names that file. */
function nearest(input: Site, path: Path): Site {
  if (input.at("ref").present) return input.at("ref");
  return path.reduce<Site>((site, key) => (site.at(key).present ? site.at(key) : site), input);
}
