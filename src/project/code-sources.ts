// What a code workflow declares, in the form of a workflow file, so that one checker sees both kinds.
import type { Source } from "../language/check/references/sources.js";
import type { Code } from "../language/model.js";
import { NO_FILES } from "../language/schemas/schema-files.js";
import { inlined } from "../language/types/expand.js";
import { ifCombined } from "../language/types/to-schema.js";
import { isObject, mapMembers, member, type Json, type JsonObject } from "../util/json.js";
import { asAccepted } from "./accepted-input.js";
import { jsonSchemaOf, type CheckedWorkflow } from "./handler-list.js";

/** Only the highest version of each is in the catalog. The others serve runs that began on them. */
export function sourcesOf(workflows: CheckedWorkflow[], file: string): Source[] {
  const ordered = workflows.toSorted((a, b) => a.version.localeCompare(b.version, "en", { numeric: true }));
  const latest = new Map(ordered.map((workflow) => [workflow.id, workflow]));
  return Array.from(latest.values(), (workflow) => sourceOf(workflow, file));
}

function sourceOf(
  { id, goal, onFail, concurrency, triggers, version, queue, ...schemas }: CheckedWorkflow,
  file: string,
): Source {
  const [input = null, output = null] = [
    jsonSchemaOf(schemas.input, "input", asAccepted),
    jsonSchemaOf(schemas.output, "output"),
  ].map((schema) => schema && inlined(schema));
  const declaration = {
    goal,
    risk: "low",
    workflow_extensions: { requires: ["triggers@1"] },
    inputs: inputsOf(input, JSON.stringify(concurrency ?? null)),
    steps: [],
    "x-check-inputs": true,
    ...(onFail && { "x-on-fail": onFail }),
    ...(triggers !== undefined && { triggers }),
    ...(concurrency !== undefined && { "x-concurrency": [concurrency].flat().map(limitOf) }),
  };
  const openInputs = !isObject(member(input, "properties")) || isObject(member(input, "additionalProperties"));
  const required = [member(input, "required")].flat().filter((name) => typeof name === "string");
  const code = { version, queue, openInputs, output, ...ifCombined(input), ...messagesOf(schemas.messages) };
  return { data: { [id]: declaration }, header: "1.1", files: NO_FILES, code, required, file };
}

function messagesOf(declared: CheckedWorkflow["messages"]): Pick<Code, "messages"> {
  const entries = Object.entries(declared ?? {}).map(
    ([type, schema]) => [type, inlined(jsonSchemaOf(schema, "input", asAccepted) ?? {})] as const,
  );
  return declared ? { messages: Object.fromEntries(entries) } : {};
}

/** Zod fills in defaults, since one may be computed anew for each run. Only a concurrency key needs its own before. */
function inputsOf(schema: JsonObject | null, limits: string): JsonObject {
  const properties = member(schema, "properties");
  return mapMembers(isObject(properties) ? properties : {}, (property, name) => {
    const { default: fallback, ...rest } = isObject(property) ? property : {};
    return limits.includes(`\${${name}`) ? property : rest;
  });
}

function limitOf(limit: Json): Json {
  return typeof limit === "number" ? { limit } : limit;
}
