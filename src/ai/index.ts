// `invoq/ai`: a model with tools, as a code workflow. Only this entry loads the AI SDK.
import type { ModelMessage } from "ai";
import { z } from "zod";
import type { Usage } from "../run/tallies.js";
import type { CodeWorkflow } from "../workflows.js";
import { checkAgent, type AgentDefinition } from "./definition.js";
import { converse } from "./loop.js";
import { takeTurn } from "./turn.js";

export type { AgentDefinition, ToolEntry, ToolOptions } from "./definition.js";
export type { Usage };

/** Give one, or both: the prompt is then the last message. */
export interface AgentInput {
  prompt?: string | undefined;
  messages?: Exclude<ModelMessage, { role: "system" }>[] | undefined;
}

export interface AgentResult<Output> {
  /** The model's last message. */
  text: string;
  output: Output;
  /** With that of its sub-agents. */
  usage: Usage;
}

const message = z.looseObject({
  // A system message would let a caller rewrite the instructions.
  role: z.enum(["user", "assistant", "tool"]),
  content: z.union([z.string(), z.array(z.looseObject({ type: z.string() }))]),
});

const input = z
  .strictObject({ prompt: z.string().min(1).optional(), messages: z.array(message).min(1).optional() })
  .refine(({ prompt, messages }) => (prompt ?? messages) !== undefined, "give a prompt, or messages");

const count = z.int();
const usage = z.object({
  turns: count,
  inputTokens: count,
  outputTokens: count,
  totalTokens: count,
  estimated: z.boolean(),
});

export function defineAgent<const Inputs extends readonly unknown[], Output = null>(
  definition: AgentDefinition<Inputs, Output>,
): CodeWorkflow<AgentInput, AgentResult<Output>, AgentInput>;
export function defineAgent(definition: unknown): object {
  const agent = checkAgent(definition);
  const { model, instructions, tools, output = z.null(), limits, settings, timeout, retry, ...inherited } = agent;
  const { id, version, queue } = inherited;
  const turn = {
    id: `model:${id}${version === undefined ? "" : `@${version}`}`,
    queue,
    run: takeTurn.bind(null, agent),
  };
  return {
    kind: "workflow",
    ...inherited,
    input,
    output: z.object({ text: z.string(), output, usage }),
    run: converse.bind(null, agent, turn.id),
    model: {
      turn,
      tools: tools.map(({ tool, approval, requiresApproval }) => ({
        tool,
        editable: approval?.editable,
        gated: requiresApproval,
      })),
    },
  };
}
