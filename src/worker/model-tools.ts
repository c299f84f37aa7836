// What the turn of an agent's model is lent, beside what any handler is.
import type { At } from "../engine/machine.js";
import type { ModelTools } from "../executors/executor.js";
import { publishText } from "../operations/runs/channels.js";
import { findTask, stepOf, type RunContext } from "../run/context.js";
import type { TextChunk } from "../run/documents/trace.js";
import { agentsAbove, recordTally } from "../run/tallies.js";
import type { Assignment } from "../run/tasks/assignments.js";
import type { WorkerContext } from "./context.js";

/** Tokens come faster than anyone reads, so they are published together. */
const PUBLISH_EVERY_MS = 50;

export function modelToolsFor(worker: WorkerContext, assignment: Assignment): ModelTools {
  const { store, resources } = worker;
  const { runId, task, step } = assignment;
  const chunk: TextChunk = { step, execution: store.ids.token(), offset: 0, text: "" };
  let timer: NodeJS.Timeout | undefined;
  let isReply = false;
  const flush = async (): Promise<void> => {
    clearTimeout(timer);
    timer = undefined;
    if (chunk.text === "") return;
    const written = { ...chunk };
    chunk.offset += chunk.text.length;
    chunk.text = "";
    await publishText(store, runId, written).catch(worker.warn);
  };
  return {
    tools: (assignment.kind === "handler" && resources.tools.get(assignment.capability)) || [],
    past: () =>
      worker.update(runId, (ctx) => {
        const at = turnOf(ctx, task);
        isReply = agentsAbove(ctx, at.frame).length === 0;
        return worker.conversations.pastOf(ctx, at);
      }),
    tally: (tally) => worker.update(runId, (ctx) => recordTally(ctx, turnOf(ctx, task).frame, tally)),
    write(text) {
      if (!isReply) return;
      chunk.text += text;
      timer ??= setTimeout(() => void flush(), PUBLISH_EVERY_MS);
    },
    flush,
    countTokens: worker.observeTokens,
  };
}

function turnOf(ctx: RunContext, taskId: number): At {
  const task = findTask(ctx, taskId);
  const at = task && stepOf(ctx, task);
  if (!at) throw new Error("this step has been stopped");
  return at;
}
