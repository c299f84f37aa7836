import { own, type JsonObject } from "../../util/json.js";
import { CAPABILITIES, type Fields } from "../capabilities.js";
import type { Declaration, Flags, Risk } from "../model.js";
import { providerFor } from "../providers.js";
import { parseType } from "../syntax/annotation.js";
import { inlined } from "./expand.js";
import { typeOfSchema } from "./from-schema.js";
import { ANY, OBJECT, union, type Field, type ObjectType, type Type } from "./type.js";

const RISKS: Risk[] = ["low", "medium", "high"];

/** What a step can count on from its capability: the standard's facts and the handler's declaration together. */
export interface Contract extends Flags {
  mutationOverridable: boolean;
  input: ObjectType;
  output: Type;
  requiredOutputs: string[];
  /** Whether a handler has the last word on that side, rather than the standard. */
  ownInput: boolean;
  ownOutput: boolean;
}

/** Takes anything and promises nothing. */
export const OPEN_CONTRACT = contractOf("", undefined);

export class Contracts {
  readonly ids: ReadonlySet<string>;
  readonly #built = new Map<Declaration | string, Contract>();

  constructor(private readonly declarations: readonly Declaration[]) {
    this.ids = new Set([...Object.keys(CAPABILITIES), ...declarations.map(({ id }) => id)]);
  }

  find(id: string, domain: string | null): Contract | undefined {
    if (!this.ids.has(id)) return undefined;
    const declaration = providerFor(this.declarations, id, domain);
    const contract = this.#built.get(declaration ?? id) ?? contractOf(id, declaration);
    this.#built.set(declaration ?? id, contract);
    return contract;
  }
}

const ERROR = typeOfFields({ "error?": { code: "string", message: "string", reason: "nullable<string>" } });

export function outputTypeOf(
  step: { capability: string; waits: boolean; continueOnError?: boolean },
  contract: Contract,
): Type {
  const output = step.capability === "receive" && step.waits ? withWholeEvents(contract.output) : contract.output;
  if (!step.continueOnError) return output;
  if (output.kind !== "object") return union([output, ERROR]);
  const optional = Array.from(output.fields, ([name, field]): [string, Field] => [name, { ...field, required: false }]);
  return { ...output, fields: new Map([...optional, ...ERROR.fields]) };
}

/** A `receive` that waits gives the whole event, though the standard's schema lists only its sender. */
function withWholeEvents(output: Type): Type {
  if (output.kind !== "object") return output;
  const data = output.fields.get("data");
  if (data?.type.kind !== "array" || data.type.items.kind !== "object") return output;
  const events: Type = { kind: "array", items: { ...data.type.items, rest: ANY, closed: false } };
  return { ...output, fields: new Map([...output.fields, ["data", { ...data, type: events }]]) };
}

export function higherRisk(left: Risk = "low", right: Risk = "low"): Risk {
  return RISKS.indexOf(left) >= RISKS.indexOf(right) ? left : right;
}

export function contractOf(id: string, declared: Declaration | undefined): Contract {
  const standard = own(CAPABILITIES, id);
  const flag = (name: "mutation" | "requiresCheckpoint" | "requiresApproval"): boolean =>
    standard?.[name] ?? declared?.[name] ?? false;
  const input = refine(standard?.input, declared?.input);
  return {
    risk: higherRisk(standard?.risk, declared?.risk),
    mutation: flag("mutation"),
    mutationOverridable: standard?.mutationOverridable === true && !declared?.mutation,
    requiresCheckpoint: flag("requiresCheckpoint"),
    requiresApproval: flag("requiresApproval"),
    input: input.kind === "object" ? input : OBJECT,
    output: refine(standard?.output, declared?.output),
    requiredOutputs: Object.keys(standard?.output ?? {}).filter((name) => !name.endsWith("?")),
    ownInput: !standard || Boolean(declared?.input),
    ownOutput: !standard || Boolean(declared?.output),
  };
}

/** A handler's schema adds fields to the standard's, and sharpens those that both have. */
function refine(fields: Fields | undefined, schema: JsonObject | null | undefined): Type {
  const declared = schema ? typeOfSchema(inlined(schema)) : ANY;
  if (!fields) return declared.kind === "any" ? OBJECT : declared;
  const standard = typeOfFields(fields);
  if (declared.kind !== "object") return standard;
  const sharper = [...declared.fields].filter(([name, { type }]) => type.kind !== "any" || !standard.fields.has(name));
  return { ...declared, fields: new Map([...standard.fields, ...sharper]) };
}

function typeOfFields(fields: Fields): ObjectType {
  const entries = Object.entries(fields).map(([name, entry]): [string, Field] => [
    name.replace("?", ""),
    { type: typeOfEntry(entry), required: !name.endsWith("?") },
  ]);
  return { kind: "object", fields: new Map(entries), rest: null, closed: true };
}

function typeOfEntry(entry: Fields[string]): Type {
  if (typeof entry === "string") return parseType(entry) ?? ANY;
  return Array.isArray(entry) ? { kind: "array", items: typeOfFields(entry[0]) } : typeOfFields(entry);
}
