// What becomes of a call that a model asks for. Only its arguments are the model's to choose: what it reaches, and who
// approves it, come from the agent's list of tools.
import { messageOf } from "../errors.js";
import { equal, type JsonObject } from "../util/json.js";
import type { Tool } from "../project/tools.js";
import { toJsonObject } from "../util/values.js";
import { parseExactly } from "../util/text.js";
import { type Plan, type ToolCall } from "./conversation.js";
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

const MAY_REPEAT =
  "An earlier call of this has failed, but may have acted, and could not be undone. So this might act twice.";

/** @param before The calls of the earlier turns. */
export async function decideOn(
  offers: Offer[],
  asked: Asked[],
  before: ToolCall[],
  inDoubt: string[],
): Promise<ToolCall[]> {
  const calls: ToolCall[] = [];
  for (const call of asked) {
    const { toolCallId: id, toolName: name } = call;
    const offer = offers.find(({ entry }) => entry.name === name);
    const isOwn = (other: ToolCall): other is ToolCall & Plan => other.name === name && "input" in other;
    try {
      if (!offer)
        throw new Error(
          `there is no such tool; there are: ${offers.map(({ entry }) => entry.name).join(", ") || "none"}`,
        );
      if (calls.length >= MOST_CALLS) throw new Error(`at most ${MOST_CALLS} calls can be made at once`);
      const input = offer.tool.trim(argumentsOf(call));
      const earlierCalls = [...before, ...calls].filter(isOwn).length;
      const plan = await planFor(offer, input, earlierCalls, inDoubt.includes(name));
      // Models and gateways do send a call twice, and nobody would be asked about this one.
      const isUnseen =
        (offer.tool.isEffect || plan.kind === "invoke") && (!plan.options.requiresApproval || plan.options.waiver);
      if (isUnseen && calls.some((other) => isOwn(other) && equal(other.input, input)))
        throw new Error("this repeats another call of the same reply, which is made once");
      calls.push({ id, name, ...plan });
    } catch (error) {
      calls.push({ id, name, problem: messageOf(error).slice(0, 4000).toWellFormed() });
    }
  }
  return calls;
}

async function planFor(
  { entry, tool }: Offer,
  input: JsonObject,
  earlierCalls: number,
  isInDoubt: boolean,
): Promise<Plan> {
  const { name, approval, approveUnless, timeout, retry } = entry;
  const parsed = await tool.parse(input);
  const asks = entry.requiresApproval ?? (tool.isEffect || (approval ?? approveUnless) !== undefined);
  const isWaived = asks && !isInDoubt && !tool.requiresApproval && (await waives(entry, parsed, earlierCalls));
  const options = {
    name,
    purpose:
      [isInDoubt && MAY_REPEAT, tool.description].filter(Boolean).join(" ").slice(0, 2000).toWellFormed() || undefined,
    domain: entry.tool.domain,
    timeout,
    retry,
    approval,
    requiresApproval: asks || isInDoubt || tool.requiresApproval,
    waiver: isWaived ? "approveUnless" : undefined,
  };
  return { kind: tool.kind, target: entry.tool.id, input, options };
}

function argumentsOf({ input }: Asked): JsonObject {
  // The SDK passes on as text what it cannot parse.
  const parsed = typeof input === "string" ? null : parseExactly(JSON.stringify(input));
  if (parsed instanceof Object && !Array.isArray(parsed)) return toJsonObject(parsed, "input");
  throw new Error("its arguments are not a valid JSON object");
}

/** An error means ask. */
async function waives({ approveUnless }: CheckedEntry, input: unknown, earlierCalls: number): Promise<boolean> {
  try {
    return (await approveUnless?.(input, { earlierCalls })) === true;
  } catch {
    return false;
  }
}
