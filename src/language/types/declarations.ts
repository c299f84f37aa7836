// A catalog's inputs and results as TypeScript, for `client.invoke`.
import type { Json } from "../../util/json.js";
import type { Code, Declaration, Input, Reference, Template, Step, Workflow } from "../model.js";
import { targetOf } from "../target.js";
import { Contracts, outputTypeOf } from "./contracts.js";
import { follow } from "./follow.js";
import { typeOfSchema } from "./from-schema.js";
import { ANY, union, type Type } from "./type.js";

/** A name, whether it may be absent, and its type. */
type Member = [string, boolean, string];

export function declarationsOf(workflows: Workflow[], capabilities: Declaration[]): string {
  const contracts = new Contracts(capabilities);
  const names = new Set(workflows.map(({ name }) => name));
  const hasMessages = workflows.some(({ code }) => code?.messages);
  const members = workflows.map((workflow): Member => {
    const { name, inputs, code } = workflow;
    const declared = objectOf(inputs.map(inputOf));
    const open = inputs.length > 0 ? `${declared} & Record<string, unknown>` : "object";
    const input: Member = ["input", false, code?.openInputs ? open : declared];
    const result: Member = ["result", false, resultOf(workflow, contracts, names)];
    const messages: Member[] = code && hasMessages ? [["messages", false, messagesOf(code)]] : [];
    return [name, false, objectOf([input, result, ...messages])];
  });
  const workflowsBody = members.length > 0 ? objectOf(members) : "{}";
  return `${HEADING}\nimport type { Json, RunError, RunStatus } from "invoq";\n\ndeclare module "invoq" {\n${indent(`interface Workflows ${workflowsBody}`)}\n}\n`;
}

export const HEADING = '// Written by "invoq types". Run that again rather than edit this.';

const DELEGATION =
  "{ accepted: true; task_id: string; agent: string; effective: Record<string, Json>; result: Record<string, Json> }";

const ERROR = "{ code: string; message: string; reason: string | null }";

function inputOf({ name, required, schema, ...rest }: Input): Member {
  const literal = (value: Json): string => JSON.stringify(value);
  const type =
    Array.isArray(schema.enum) && schema.enum.length > 0
      ? schema.enum.map(literal).join(" | ")
      : spell(typeOfSchema(schema), "unknown");
  const optional = !required || "default" in rest;
  return [
    name,
    optional,
    [type, schema.nullable === true && "null", optional && "undefined"].filter(Boolean).join(" | "),
  ];
}

function messagesOf({ messages }: Code): string {
  if (!messages) return "Record<string, unknown>";
  return objectOf(Object.entries(messages).map(([type, data]) => [type, false, spell(typeOfSchema(data), "unknown")]));
}

function resultOf(workflow: Workflow, contracts: Contracts, names: Set<string>): string {
  const { code, result, steps } = workflow;
  if (code) return code.output ? spell(typeOfSchema(code.output), "Json") : "Record<string, Json>";
  if (result) return spellTemplate(result, (reference) => typeAt(reference, workflow, contracts));
  const stores = steps.map((step): Member => {
    const output = outputOf(step, contracts, names);
    const isOwn = step.continueOnError && ["invoke", "delegate"].includes(step.capability);
    return [step.storeAs, mayBeAbsent(step, steps), isOwn ? `Partial<${output} & { error: ${ERROR} }>` : output];
  });
  return objectOf(stores);
}

function spellTemplate(template: Template, typeOf: (reference: Reference) => string): string {
  switch (template.kind) {
    case "literal":
      return JSON.stringify(template.value);
    case "text":
      return "string";
    case "reference":
      return typeOf(template.reference);
    case "list":
      return `[${template.items.map((item) => spellTemplate(item, typeOf)).join(", ")}]`;
    case "map":
      return objectOf(template.entries.map(([key, item]) => [key, false, spellTemplate(item, typeOf)]));
  }
}

function typeAt({ root, path }: Reference, { steps, inputs }: Workflow, contracts: Contracts): string {
  const step = steps.find(({ storeAs }) => storeAs === root);
  const input = inputs.find(({ name }) => name === root);
  let type = (step && storedBy(step, contracts)) ?? typeOfSchema(input?.schema);
  let isSure = step ? !mayBeAbsent(step, steps) : input !== undefined && (input.required || "default" in input);
  for (const segment of path) {
    const hop = follow(type, segment);
    type = hop?.type ?? ANY;
    isSure &&= hop?.presence === "always";
  }
  return spell(isSure || type.kind === "any" ? type : union([type, { kind: "null" }]), "Json");
}

function storedBy(step: Step, contracts: Contracts): Type | undefined {
  const contract = contracts.find(step.capability, step.domain);
  return contract && outputTypeOf({ ...step, waits: step.wait !== null }, contract);
}

/** In a run that has completed. */
function mayBeAbsent(step: Step, steps: Step[]): boolean {
  const { index, handler, condition, skipIfFalse, gates, approval, parallelGroup } = step;
  const endsBefore = (other: Step): boolean =>
    other.gates.some(({ action, phase }) => {
      if (action !== "end") return false;
      return other.index === index
        ? phase === "before"
        : other.index < index || (parallelGroup !== null && other.parallelGroup === parallelGroup);
    });
  return (
    handler ||
    (condition !== null && skipIfFalse) ||
    gates.some(({ action, phase }) => action === "skip" && phase === "before") ||
    (approval !== null && (approval.skipOnReject || approval.whenUnattended === "skip")) ||
    steps.some(endsBefore)
  );
}

function outputOf(step: Step, contracts: Contracts, workflows: Set<string>): string {
  if (step.capability === "delegate") return DELEGATION;
  if (step.capability !== "invoke") return spell(storedBy(step, contracts) ?? ANY, "Json");
  const target = targetOf(step);
  const nested = workflows.has(target) ? `Workflows[${JSON.stringify(target)}]["result"]` : "Record<string, Json>";
  const item = `{ status: RunStatus; result: Partial<${nested}>; error: RunError | null }`;
  const result = step.forEach ? `{ items: Array<${item}>; total: number; completed: number; failed: number }` : nested;
  return objectOf([
    ["result", false, result],
    ["steps_executed", false, "string[]"],
    ["duration", false, "string"],
    ["evidence_anchors", false, "string[]"],
  ]);
}

/** @param anything What stands for a value of which nothing is known: `Json` in a result, `unknown` in an input. */
function spell(type: Type, anything: string): string {
  switch (type.kind) {
    case "any":
      return anything;
    case "string":
      return type.values?.map((value) => JSON.stringify(value)).join(" | ") ?? "string";
    case "integer":
      return "number";
    case "array":
      return `${anything === "Json" ? "Array" : "ReadonlyArray"}<${spell(type.items, anything)}>`;
    case "union":
      return type.members.map((member) => spell(member, anything)).join(" | ");
    case "object": {
      const fields = Array.from(type.fields, ([name, field]): Member => [
        name,
        !field.required,
        spell(field.type, anything),
      ]);
      if (type.closed) return objectOf(fields);
      // A value of an interface fits no index signature.
      const others =
        type.rest || anything === "Json" ? `Record<string, ${spell(type.rest ?? ANY, anything)}>` : "object";
      return fields.length > 0 ? `${objectOf(fields)} & ${others}` : others;
    }
    default:
      return type.kind;
  }
}

function objectOf(members: Member[]): string {
  if (members.length === 0) return "Record<string, never>";
  const keyOf = (name: string): string => (/^[a-z_$][\w$]*$/i.test(name) ? name : JSON.stringify(name));
  const lines = members.map(([name, optional, type]) => `${keyOf(name)}${optional ? "?" : ""}: ${type};`);
  return `{\n${indent(lines.join("\n"))}\n}`;
}

function indent(text: string): string {
  return `  ${text.replaceAll("\n", "\n  ")}`;
}
