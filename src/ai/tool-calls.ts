// What becomes of a call that a model asks for. Only its arguments are the model's to choose: what it reaches, and who
// approves it, come from the agent's list of tools.
import { messageOf } from "../errors.js";
import { equal, own, type JsonObject } from "../util/json.js";
import type { Tool } from "../project/tools.js";
import { toolKeyOf, type Elsewhere } from "../run/tallies.js";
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

/** A call whose tool takes its arguments. Who approves it is still open. */
interface Valid extends Plan, Pick<ToolCall, "id" | "name"> {
  offer: Offer;
  parsed: unknown;
}
type Checked = Valid | Exclude<ToolCall, Plan>;

export async function checkCalls(offers: Offer[], asked: Asked[]): Promise<Checked[]> {
  const calls: Checked[] = [];
  for (const call of asked) {
    const { toolCallId: id, toolName: name } = call;
    const offer = offers.find(({ entry }) => entry.name === name);
    try {
      if (!offer)
        throw new Error(
          `there is no such tool; there are: ${offers.map(({ entry }) => entry.name).join(", ") || "none"}`,
        );
      if (calls.length >= MOST_CALLS) throw new Error(`at most ${MOST_CALLS} calls can be made at once`);
      const { tool, entry } = offer;
      const input = tool.trim(argumentsOf(call));
      const plan = { kind: tool.kind, target: entry.tool.id, input, options: { domain: entry.tool.domain } };
      calls.push({ id, name, ...plan, offer, parsed: await tool.parse(input) });
    } catch (error) {
      calls.push({ id, name, problem: messageOf(error).slice(0, 4000).toWellFormed() });
    }
  }
  return calls;
}

function keyOf({ kind, target, options }: Plan): string {
  return toolKeyOf(kind, target, options.domain);
}

/** By tool. */
export function countsOf(calls: ToolCall[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const key of calls.filter((call) => "target" in call).map(keyOf)) counts[key] = (own(counts, key) ?? 0) + 1;
  return counts;
}

/**
 * @param before The calls of the earlier turns.
 * @param inDoubt The names of those that have failed, and may have acted.
 */
export async function decideOn(
  checked: Checked[],
  before: ToolCall[],
  inDoubt: string[],
  elsewhere: Elsewhere,
): Promise<ToolCall[]> {
  const calls: ToolCall[] = [];
  for (const call of checked) {
    if ("problem" in call) {
      calls.push(call);
      continue;
    }
    const { id, name, kind, target, input, offer } = call;
    const key = keyOf(call);
    const isAlike = (other: ToolCall): other is ToolCall & Plan => "target" in other && keyOf(other) === key;
    const earlierCalls = [...before, ...calls].filter(isAlike).length + (own(elsewhere.calls, key) ?? 0);
    const options = await optionsFor(call, earlierCalls, inDoubt.includes(name) || elsewhere.inDoubt.includes(key));
    // Models and gateways do send a call twice, and nobody would be asked about this one.
    const isUnseen = (offer.tool.isEffect || kind === "invoke") && (!options.requiresApproval || options.waiver);
    if (isUnseen && calls.some((other) => isAlike(other) && equal(other.input, input)))
      calls.push({ id, name, problem: "this repeats another call of the same reply, which is made once" });
    else calls.push({ id, name, kind, target, input, options });
  }
  return calls;
}

async function optionsFor(
  { offer: { entry, tool }, parsed }: Valid,
  earlierCalls: number,
  isInDoubt: boolean,
): Promise<Plan["options"]> {
  const { name, approval, timeout, retry } = entry;
  const asks = entry.requiresApproval ?? tool.isEffect;
  const isWaived = asks && !isInDoubt && !tool.requiresApproval && (await waives(entry, parsed, earlierCalls));
  return {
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
