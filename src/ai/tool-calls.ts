// What becomes of a call that a model asks for. Only its arguments are the model's to choose: what it reaches, and who
// approves it, come from the agent's list of tools.
import { messageOf } from "../errors.js";
import type { Tool } from "../project/tools.js";
import { toJsonObject } from "../util/values.js";
import { parseExactly } from "../util/text.js";
import { IN_DOUBT, type ToolCall, type Turn } from "./conversation.js";
import type { CheckedEntry } from "./definition.js";

/** More calls in one turn are refused, and the model is told so. */
const MOST_CALLS = 100;

export interface Offer {
  entry: CheckedEntry;
  tool: Tool;
}

export interface Asked {
  toolCallId: string;
  toolName: string;
  input: unknown;
}

export async function decideOn(
  offers: Offer[],
  earlier: Turn["input"][],
  asked: Asked,
  position: number,
): Promise<ToolCall> {
  const { toolCallId: id, toolName: name } = asked;
  const offer = offers.find(({ entry }) => entry.name === name);
  try {
    if (!offer)
      throw new Error(
        `there is no such tool; there are: ${offers.map(({ entry }) => entry.name).join(", ") || "none"}`,
      );
    if (position >= MOST_CALLS) throw new Error(`at most ${MOST_CALLS} calls can be made at once`);
    const { entry, tool } = offer;
    const input = toJsonObject(argumentsOf(asked), "input");
    const parsed = await tool.parse(input);
    const { approval, approveUnless, timeout, retry } = entry;
    const asks = entry.requiresApproval ?? (tool.isEffect || (approval ?? approveUnless) !== undefined);
    // An earlier call may have acted, and could not be undone. Only a person can tell whether this one would act twice.
    const isInDoubt =
      !tool.isSafeToRepeat &&
      earlier.some(({ results = [] }) =>
        results.some((result) => result.name === name && "reason" in result && IN_DOUBT.includes(result.reason ?? "")),
      );
    const isWaived = asks && !isInDoubt && (await waives(entry, parsed));
    const gate = {
      requiresApproval: asks || isInDoubt || tool.requiresApproval,
      approval,
      waiver: isWaived ? "approveUnless" : undefined,
    };
    const options = {
      name,
      purpose: tool.description || undefined,
      domain: entry.tool.domain,
      timeout,
      retry,
      ...gate,
    };
    return { id, name, kind: tool.kind, target: entry.tool.id, input, options };
  } catch (error) {
    return { id, name, problem: messageOf(error).slice(0, 4000).toWellFormed() };
  }
}

function argumentsOf({ input }: Asked): unknown {
  // The SDK passes on as text what it cannot parse.
  const parsed = typeof input === "string" ? null : parseExactly(JSON.stringify(input));
  if (parsed instanceof Object && !Array.isArray(parsed)) return parsed;
  throw new Error("its arguments are not a valid JSON object");
}

/** An error means ask. */
async function waives({ approveUnless }: CheckedEntry, input: unknown): Promise<boolean> {
  try {
    return (await approveUnless?.(input)) === true;
  } catch {
    return false;
  }
}
