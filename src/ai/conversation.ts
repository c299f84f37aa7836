// A conversation is stored once, in the steps that are the model's turns: each has what is new as its input, and the
// model's reply as its output. These types are that stored format.
import type { AssistantContent, ModelMessage, ToolResultPart } from "ai";
import type { Usage } from "../run/tallies.js";
import type { Json, JsonObject } from "../util/json.js";
import type { StepOptions } from "../workflows.js";

export interface TurnInput {
  /** From 1. */
  turn: number;
  /** Of the tools that the turn before called. */
  results?: ToolResult[] | undefined;
  messages?: ModelMessage[] | undefined;
}

export interface TurnOutput {
  /** With whatever the provider needs to be sent back, such as signed reasoning. */
  content: Exclude<AssistantContent, string>;
  calls: ToolCall[];
  /** Of a turn without calls, where the agent has an `output` or the reply is empty. */
  answer?: { value: Json } | { problem: string } | undefined;
  /** The tools that it was told may have acted, though they failed. */
  inDoubt: string[];
  /** Why the model broke off. */
  cutOff?: "length" | "content-filter" | undefined;
  usage: Pick<Usage, "inputTokens" | "outputTokens" | "estimated">;
  /** All that its sub-agents have used so far. */
  subAgents?: Usage | undefined;
}

/** The turn decides all about a call, so that a replay makes it again whatever has become of the agent's tools. */
export type ToolCall = { id: string; name: string } & (Plan | { problem: string });

export interface Plan {
  kind: "step" | "invoke";
  target: string;
  input: JsonObject;
  options: StepOptions & { domain?: string | undefined };
}

export type ToolResult = { id: string; name: string; edited?: JsonObject | undefined } & (
  | { output: Json }
  | { error: string }
);

export interface Turn {
  input: TurnInput;
  output: TurnOutput;
}

export const EMPTY = "it is empty";
const MAY_STAND = "This tool may have acted all the same, and that could not be undone. Do not simply call it again.";

export function textOf({ content }: Pick<TurnOutput, "content">): string {
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}

export function usageOf({ usage }: Pick<TurnOutput, "usage">): Usage {
  return { turns: 1, ...usage, totalTokens: usage.inputTokens + usage.outputTokens };
}

export function messagesOf(earlier: Turn[], now: TurnInput, inDoubt: string[]): ModelMessage[] {
  const given = ({ results, messages = [] }: TurnInput, doubted: string[]): ModelMessage[] =>
    results ? [{ role: "tool", content: results.map((result) => partOf(result, doubted)) }, ...messages] : messages;
  // Providers refuse a message that is empty.
  const said = ({ content }: TurnOutput): ModelMessage[] =>
    content.length > 0 ? [{ role: "assistant", content }] : [];
  return [
    ...earlier.flatMap(({ input, output }) => [...given(input, output.inDoubt), ...said(output)]),
    ...given(now, inDoubt),
  ];
}

function partOf(result: ToolResult, inDoubt: string[]): ToolResultPart {
  const { id, name, edited } = result;
  const note = edited && `An approver edited this call, so it was made with ${JSON.stringify(edited)}.`;
  const output: ToolResultPart["output"] =
    "error" in result
      ? {
          type: "error-text",
          value: [note, result.error, inDoubt.includes(name) && MAY_STAND].filter(Boolean).join(" "),
        }
      : { type: "json", value: note ? { note, edited, result: result.output } : result.output };
  return { type: "tool-result", toolCallId: id, toolName: name, output };
}
