// The function of an agent's workflow: a turn of the model, the tools that it calls, and round again.
import type { ModelMessage } from "ai";
import { defect } from "../flow/defects.js";
import { sumOf, type Usage } from "../run/tallies.js";
import type { Json, JsonObject } from "../util/json.js";
import { maxValueBytes } from "../util/values.js";
import { FlowError, type Flow } from "../workflows.js";
import {
  EMPTY,
  isMade,
  messagesOf,
  resultOf,
  roundsOf,
  textOf,
  usageOf,
  type Ended,
  type Plan,
  type ToolResult,
  type Turn,
  type TurnInput,
  type TurnOutput,
} from "./conversation.js";
import { DEFAULT_LIMITS, type CheckedAgent } from "./definition.js";
import { messagesIn } from "./input.js";

/** Rides out about three minutes of a provider's errors. */
const RETRY = { max: 8, initial: "1s", maxDelay: "1m", jitter: true };
const MOST_CORRECTIONS = 2;
const LONGEST_RATIONALE = 2000;

export interface AgentResult<Output> {
  /** The model's last message, or its question. */
  text: string;
  output: Output;
  /** What the model and its tools have said in this run. Null if that is too large for a result. */
  messages: ModelMessage[] | null;
  /** With that of its sub-agents. */
  usage: Usage;
}

export async function converse(
  { limits, timeout = "10m", retry = RETRY }: CheckedAgent,
  model: string,
  given: unknown,
  flow: Flow,
): Promise<AgentResult<Json>> {
  const turns: Turn[] = [];
  let own = sumOf([]);
  let carried = 0;
  let news: Omit<TurnInput, "turn"> = { messages: messagesIn(given) };
  for (let corrections = 0; ;) {
    const options = { name: "model", purpose: "Ask the model.", timeout, retry };
    const input = { turn: own.turns + 1, ...news };
    const turn = await flow.step<TurnOutput>(model, input, options);
    turns.push({ input, output: turn });
    carried += turn.carried ?? 0;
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
    if (calls.length === 0 && "value" in answer) return { text, output: answer.value, messages: saidIn(turns), usage };
    const [first] = calls;
    if (first && "question" in first) {
      const asked = text.includes(first.question) ? text : `${text}\n\n${first.question}`.trim();
      return { text: asked, output: null, messages: saidIn(turns, [resultOf(first, undefined, 1)]), usage };
    }
    // No tool is called whose result the model would never read.
    if (limits.turns !== undefined && usage.turns >= limits.turns)
      stop("limit", `${who} is not done after ${usage.turns} turns, which is limits.turns`);
    // The author has not chosen these, so they take nothing back.
    if (limits.tokens === undefined && usage.totalTokens - carried > DEFAULT_LIMITS.tokens)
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
      const ended = await Promise.all(
        calls.map(async (call) => (isMade(call) ? callTool(flow, call, rationale) : undefined)),
      );
      news = { results: calls.map((call, index) => resultOf(call, ended[index], calls.length)) };
    }
  }
}

function stop(reason: string, message: string): never {
  throw new FlowError(message, { reason });
}

function saidIn(turns: Turn[], results?: ToolResult[]): ModelMessage[] | null {
  const rounds = roundsOf(turns, { results }, []).map((round, index) =>
    index === 0 ? { ...round, given: [] } : round,
  );
  const messages = messagesOf(rounds);
  // The result of a run above may hold those of several agents.
  return Buffer.byteLength(JSON.stringify(messages)) <= maxValueBytes() / 16 ? messages : null;
}

async function callTool(flow: Flow, call: Plan, rationale: string | undefined): Promise<Ended> {
  const { kind, target, input } = call;
  let edited: JsonObject | undefined;
  const options = {
    ...call.options,
    rationale: kind === "invoke" || call.options.requiresApproval ? rationale : undefined,
    onEdit: (set: JsonObject) => (edited = set),
  };
  try {
    // The model may well call a workflow again that has failed, so what that did is undone first.
    const output = await (kind === "step"
      ? flow.step(target, input, options)
      : flow.transaction(() => flow.invoke(target, input, options)));
    return { output, edited };
  } catch (failure) {
    if (!(failure instanceof FlowError)) throw failure;
    return { failure, edited };
  }
}
