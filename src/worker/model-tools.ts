// What the turn of an agent's model is lent, beside what any handler is.
import { flowCalls, flowOutcomes } from "../engine/history.js";
import type { At } from "../engine/machine.js";
import { isWithin, routeOfCall } from "../engine/routes.js";
import { rowsOf, stepInputs, stepKey, stores } from "../engine/state.js";
import type { ModelTools, Past } from "../executors/executor.js";
import { publishText } from "../operations/runs/channels.js";
import { view } from "../operations/runs/view.js";
import { findTask, stepOf, type RunContext } from "../run/context.js";
import type { TextChunk } from "../run/documents/trace.js";
import { effectsOf, mayStand } from "../run/rollback/effects.js";
import { agentsAbove, recordTally } from "../run/tallies.js";
import type { Assignment } from "../run/tasks/assignments.js";
import { isObject } from "../util/json.js";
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
    async past() {
      const ctx = await worker.persist((store) => view(store, runId));
      const at = turnOf(ctx, task);
      isReply = agentsAbove(ctx, at.frame).length === 0;
      return pastOf(ctx, at);
    },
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

function pastOf(ctx: RunContext, at: At): Past {
  const { cells } = ctx;
  const { frame } = at;
  const calls = rowsOf(flowCalls, cells, frame.id);
  const turns = calls.flatMap(({ step }, index) => {
    const key = stepKey(frame.id, index);
    const stored = step.capability === at.step.capability ? stores.find(cells, key) : undefined;
    const output = isObject(stored) && stored;
    return output ? [{ input: stepInputs.get(cells, key), output }] : [];
  });
  const standing = effectsOf(ctx).filter(mayStand);
  const inDoubt = rowsOf(flowOutcomes, cells, frame.id)
    .flatMap(({ call, failure }) => (failure && calls[call]) ?? [])
    .filter((call) => standing.some(({ route }) => isWithin(route, routeOfCall(frame, call))));
  return { turns, inDoubt: [...new Set(inDoubt.map(({ step }) => step.storeAs))] };
}
