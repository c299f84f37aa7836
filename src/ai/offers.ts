// The tools as a model is offered them: without the fields that the context binds.
import { z } from "zod";
import { parametersOf } from "../language/schemas/model-schemas.js";
import { propertiesOf } from "../language/types/to-schema.js";
import type { Tool } from "../project/tools.js";
import type { Json, JsonObject } from "../util/json.js";
import { parse } from "../util/options.js";
import { hint } from "../util/suggest.js";
import { toJsonObject } from "../util/values.js";
import { asAuthors } from "./authors.js";
import { QUESTION, type CheckedAgent, type CheckedEntry } from "./definition.js";

export interface Offer {
  entry: CheckedEntry;
  /** Absent for `askUser`. */
  tool?: Tool | undefined;
  description: string;
  parameters: JsonObject;
  /** The fields that are not the model's to set, and the values of those that have one. */
  hidden: string[];
  bound: JsonObject;
}

/** The caller's, as it was given and as its schema parses it. */
export interface Context {
  given: Json | undefined;
  parsed: unknown;
}

const ASKING = {
  description: "Ask the user for something that you need and cannot look up. Call no other tool in the same reply.",
  parameters: { type: "object", properties: { question: { type: "string" } }, required: ["question"] },
  hidden: [],
  bound: {},
};

/** @param tools Those of its entries, but for `askUser`. */
export function offersOf(agent: CheckedAgent, tools: Tool[], context: Context): Promise<Offer[]> {
  const left = [...tools];
  return Promise.all(
    agent.tools.map(async (entry) => {
      const tool = entry.tool.id === QUESTION ? undefined : left.shift();
      const offer = tool
        ? await asAuthors(`the bind of tool '${entry.name}'`, () => bind(entry, tool, context))
        : ASKING;
      return { ...offer, entry, tool, description: entry.description ?? offer.description };
    }),
  );
}

const fields = z.looseObject({}, "it must return an object");

async function bind(entry: CheckedEntry, tool: Tool, context: Context): Promise<Omit<Offer, "entry">> {
  const own = entry.bind ? parse(fields, await entry.bind({ context: context.parsed })) : {};
  const values = tool.isAgent ? { context: context.given, thread: undefined, ...own } : own;
  const [hidden, parameters] = [Object.keys(values), parametersOf(tool.schema)];
  const all = Object.entries(propertiesOf(parameters));
  const names = all.map(([name]) => name);
  // The field that was meant would be left to the model.
  const stray = hidden.find((name) => names.length > 0 && !names.includes(name));
  if (stray) throw new Error(`the tool takes no '${stray}'; ${hint(stray, names, "it takes")}`);
  const isOffered = (name: Json): boolean => !hidden.some((one) => one === name);
  const properties = Object.fromEntries(all.filter(([name]) => isOffered(name)));
  const required = [parameters.required ?? []].flat().filter(isOffered);
  return {
    description: tool.description,
    parameters: hidden.length > 0 ? { ...parameters, properties, required } : parameters,
    hidden,
    bound: toJsonObject(values, "its result"),
  };
}
