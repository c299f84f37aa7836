// Finds the capabilities and workflows that an agent's model may call.
import { InvoqError } from "../errors.js";
import type { Declaration, Workflow } from "../language/model.js";
import { canAct } from "../language/ontology.js";
import { providerFor } from "../language/providers.js";
import { compileSchema, type Check } from "../language/schemas/json-schema.js";
import { withoutUnknown } from "../language/schemas/known-members.js";
import { parametersOf } from "../language/schemas/model-schemas.js";
import { contractOf } from "../language/types/contracts.js";
import { inlined } from "../language/types/expand.js";
import { propertiesOf, schemaOfCapability, schemaOfInputs } from "../language/types/to-schema.js";
import { isTurn } from "../run/catalog.js";
import type { JsonObject } from "../util/json.js";
import { checked } from "../util/parse-stored.js";
import { hint } from "../util/suggest.js";
import { toJsonObject } from "../util/values.js";
import { jsonSchemaOf, type CheckedWorkflow, type Handlers } from "./handler-list.js";
import type { z } from "zod";

export interface Tool {
  kind: "step" | "invoke";
  description: string;
  schema: JsonObject;
  isEffect: boolean;
  requiresApproval: boolean;
  isAgent: boolean;
  /** Some agent's `approveUnless` looks at its calls. */
  isJudged: boolean;
  /** Leaves out what its schema would drop. An approver must not be shown a `dry_run` that the handler never gets. */
  trim: (input: JsonObject) => JsonObject;
  /** The input as its handler would get it. Throws if that would refuse it. */
  parse: (input: JsonObject) => Promise<unknown>;
}

interface Sources {
  handlers: Handlers;
  workflows: Workflow[];
  declarations: Declaration[];
}

type Listed = NonNullable<CheckedWorkflow["model"]>["tools"][number];

type Found = Omit<Tool, "isJudged">;

const BUILT_IN = ["invoke", "delegate", "checkpoint", "rollback"];

/** By the capability that is the model's turn, in the order in which its agent lists them. */
export function toolsOf(sources: Sources): Map<string, Tool[]> {
  const found = new Map<string, Tool[]>();
  const listed = sources.handlers.workflows.flatMap(({ model }) => model?.tools ?? []);
  const judged = new Set(listed.flatMap(({ tool, judged }) => (judged ? tool.id : [])));
  for (const { id, model } of sources.handlers.workflows) {
    const find = (listed: Listed): Tool => ({ ...toolOf(sources, id, listed), isJudged: judged.has(listed.tool.id) });
    if (model) found.set(model.turn.id, model.tools.map(find));
  }
  return found;
}

/** The catalog says which workflows an agent lists, so that no token starts one past the agent's gate. */
export function withTools(workflows: Workflow[], handlers: Handlers): Workflow[] {
  return workflows.map((agent) => {
    const tools = definitionOf(handlers, agent)?.model?.tools.flatMap(({ tool, gated }) => {
      const listed = workflowIn(workflows, tool);
      return listed ? [{ workflow: listed.name, gated }] : [];
    });
    return agent.code && tools?.length ? { ...agent, code: { ...agent.code, tools } } : agent;
  });
}

function definitionOf({ workflows }: Handlers, { name, code }: Workflow): CheckedWorkflow | undefined {
  return workflows.find(({ id, version }) => id === name && version === code?.version);
}

/** A capability that is given whole may have the name of a workflow. */
function workflowIn(workflows: Workflow[], { id, domain, ...given }: Listed["tool"]): Workflow | undefined {
  const isCapability = Object.keys(given).length > 0 && given.kind !== "workflow";
  return isCapability ? undefined : workflows.find(({ name }) => name === id);
}

function toolOf(sources: Sources, agent: string, { tool: given, editable }: Listed): Found {
  const { handlers, workflows, declarations } = sources;
  const { id, domain } = given;
  const faulty = (why: string): InvoqError =>
    new InvoqError("invalid_catalog", `agent '${agent}' has the tool '${id}', which ${why}`);
  const declaration = given.kind === "workflow" ? undefined : providerFor(declarations, id, domain ?? null);
  const workflow = workflowIn(workflows, given);
  if (declaration && workflow) throw faulty("is both a capability and a workflow; rename one");
  if (id === agent && workflow) throw faulty("is the agent itself; remove it");
  if (BUILT_IN.includes(id) || isTurn(id)) throw faulty("is invoq's own; list a workflow that has such a step");
  if (workflow?.triggers.length && workflow.triggers.every(({ kind }) => kind !== "invoke"))
    throw faulty("has triggers, and none of kind invoke; add one");

  const tool = workflow ? workflowTool(handlers, workflow) : declaration && capabilityTool(handlers, declaration);
  const known = [...declarations.map((other) => other.id), ...workflows.map(({ name }) => name)].filter(
    (name) => !isTurn(name),
  );
  if (!tool) throw faulty(`is in neither the handlers list nor the catalog; ${hint(id, known, "they have")}`);
  const fields = Object.keys(propertiesOf(parametersOf(tool.schema)));
  const stray = editable.find((field) => fields.length > 0 && !fields.includes(field));
  if (stray) throw faulty(`takes no '${stray}' that could be edited; ${hint(stray, fields, "it takes")}`);
  return tool;
}

function capabilityTool({ capabilities }: Handlers, declaration: Declaration): Found {
  const { id, domain } = declaration;
  const handler = providerFor(capabilities, id, domain);
  const schema = { type: "object", ...schemaOfCapability(declaration, "input") };
  return {
    kind: "step",
    description: handler?.description ?? "",
    schema,
    isEffect: canAct(id, declaration.mutation),
    requiresApproval: contractOf(id, declaration).requiresApproval,
    isAgent: false,
    ...checksOf(handler?.input, schema),
  };
}

function workflowTool(handlers: Handlers, workflow: Workflow): Found {
  const code = definitionOf(handlers, workflow);
  // The catalog has no fields for an input such as a record.
  const whole = workflow.inputs.length === 0 && jsonSchemaOf(code?.input, "input");
  const schema = whole ? inlined(whole) : schemaOfInputs(workflow);
  const flags = { isEffect: false, requiresApproval: false, isAgent: code?.model !== undefined };
  return { kind: "invoke", description: workflow.goal.trim(), schema, ...flags, ...checksOf(code?.input, schema) };
}

function checksOf(own: z.ZodType | undefined, schema: JsonObject): Pick<Tool, "trim" | "parse"> {
  let check: Promise<Check> | undefined;
  const parse: Tool["parse"] = async (input) => {
    if (own) return checked(own, input, "input");
    const flaw = (await (check ??= compileSchema(schema, "input")))(input);
    if (flaw) throw new InvoqError("invalid_input", flaw);
    return input;
  };
  return { parse, trim: (input) => (own ? toJsonObject(withoutUnknown(input, schema), "input") : input) };
}
