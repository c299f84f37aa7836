// The function of an agent's workflow: a turn of the model, the tools that it calls, and round again.
import type { ModelMessage } from "ai";
import { defect } from "../flow/defects.js";
import { sumOf, type Usage } from "../run/tallies.js";
import type { Json, JsonObject } from "../util/json.js";
import { FlowError, type Flow } from "../workflows.js";
import {
  EMPTY,
  textOf,
  usageOf,
  type ToolCall,
  type ToolResult,
  type TurnInput,
  type TurnOutput,
} from "./conversation.js";
import { DEFAULT_LIMITS, type CheckedAgent } from "./definition.js";

/** Rides out about three minutes of a provider's errors. */
const RETRY = { max: 8, initial: "1s", maxDelay: "1m", jitter: true };
const MOST_CORRECTIONS = 2;
const LONGEST_RATIONALE = 2000;
/** For the results of one turn together. It is more than most models can read. */
const MOST_RESULT_CHARACTERS = 500_000;

export async function converse(
  { limits, timeout = "10m", retry = RETRY }: CheckedAgent,
  model: string,
  { prompt, messages = [] }: { prompt?: string; messages?: ModelMessage[] },
  flow: Flow,
): Promise<{ text: string; output: Json; usage: Usage }> {
  let own = sumOf([]);
  let news: Omit<TurnInput, "turn"> = {
    messages: prompt ? [...messages, { role: "user", content: prompt }] : messages,
  };
  for (let corrections = 0; ;) {
    const options = { name: "model", purpose: "Ask the model.", timeout, retry };
    const turn = await flow.step<TurnOutput>(model, { turn: own.turns + 1, ...news }, options);
    const { calls, answer = { value: null }, cutOff } = turn;
    const text = textOf(turn);
    own = sumOf([own, usageOf(turn)]);
    const usage = sumOf([own, turn.subAgents]);
    const who = turn.subAgents ? "the model, with its sub-agents," : "the model";

    if (limits.tokens !== undefined && usage.totalTokens > limits.tokens)
      stop("limit", `${who} has used ${usage.totalTokens} tokens, and limits.tokens is ${limits.tokens}`);
    if (cutOff === "length")
      stop("limit", "the model's reply was cut off at its length limit; raise settings.maxOutputTokens");
    if (cutOff) stop("refused", "the provider's content filter stopped the model's reply");
    if (calls.length === 0 && "value" in answer) return { text, output: answer.value, usage };
    // No tool is called whose result the model would never read.
    if (limits.turns !== undefined && usage.turns >= limits.turns)
      stop("limit", `${who} is not done after ${usage.turns} turns, which is limits.turns`);
    // The author has not chosen these, so they take nothing back.
    if (limits.tokens === undefined && usage.totalTokens > DEFAULT_LIMITS.tokens)
      throw defect(`${who} has used over ${DEFAULT_LIMITS.tokens} tokens, the default; set limits.tokens`, "limit");
    if (limits.turns === undefined && usage.turns >= DEFAULT_LIMITS.turns)
      throw defect(`${who} is not done after ${DEFAULT_LIMITS.turns} turns, the default; set limits.turns`, "limit");

    if ("problem" in answer) {
      if (corrections++ === MOST_CORRECTIONS)
        stop("invalid_output", `the model's answer does not fit: ${answer.problem}`);
      const content =
        answer.problem === EMPTY
          ? "Your reply was empty. Go on, or give your answer."
          : `That answer was refused: ${answer.problem}. Answer again, with only the JSON.`;
      news = { messages: [{ role: "user", content }] };
    } else {
      corrections = 0;
      const rationale = text.trim().slice(-LONGEST_RATIONALE).toWellFormed() || undefined;
      const results = await Promise.all(calls.map((call) => callTool(flow, call, rationale)));
      news = { results: results.map((result) => shortened(result, MOST_RESULT_CHARACTERS / calls.length)) };
    }
  }
}

function stop(reason: string, message: string): never {
  throw new FlowError(message, { reason });
}

async function callTool(flow: Flow, call: ToolCall, rationale: string | undefined): Promise<ToolResult> {
  const about: Pick<ToolResult, "id" | "name" | "edited"> = { id: call.id, name: call.name };
  if ("problem" in call) return { ...about, error: `Nothing was done: ${call.problem}` };
  const { kind, target, input } = call;
  const options = {
    ...call.options,
    rationale: kind === "invoke" || call.options.requiresApproval ? rationale : undefined,
    onEdit: (edited: JsonObject) => (about.edited = edited),
  };
  try {
    // The model may well call a workflow again that has failed, so what that did is undone first.
    const output = await (kind === "step"
      ? flow.step(target, input, options)
      : flow.transaction(() => flow.invoke(target, input, options)));
    return { ...about, output };
  } catch (error) {
    if (!(error instanceof FlowError)) throw error;
    const { message, reason } = error;
    return { ...about, error: `The call did not succeed (${reason ?? "failed"}): ${message}` };
  }
}

function shortened(result: ToolResult, most: number): ToolResult {
  const text = "output" in result ? JSON.stringify(result.output) : "";
  if (text.length <= most) return result;
  return { ...result, output: `${text.slice(0, most).toWellFormed()}… (cut off, of ${text.length} characters)` };
}
