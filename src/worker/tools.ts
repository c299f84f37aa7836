// What a handler or an agent is lent while it runs.
import { InvoqError } from "../errors.js";
import type { Tools } from "../executors/executor.js";
import type { RunContext } from "../run/context.js";
import { NOT_AN_EFFECT, noteProgress, recordSideEffect } from "../run/tasks/claims.js";
import type { TraceParent } from "../util/tracing.js";
import { toJson } from "../util/values.js";
import type { WorkerContext } from "./context.js";
import type { Execution } from "./execution.js";
import type { Cancellation } from "./lease.js";
import { modelToolsFor } from "./model-tools.js";
import type { Stopwatch } from "./stopwatch.js";
import { labelsOf } from "./telemetry/log-labels.js";

const MAX_NOTE_BYTES = 64 * 1024;

export function toolsFor(
  worker: WorkerContext,
  { task, token, assignment, claimed }: Execution,
  { cancellation, stopwatch }: { cancellation: Cancellation; stopwatch: Stopwatch },
  traceParent: TraceParent | null,
): Tools {
  const store = (change: (ctx: RunContext) => void): Promise<void> =>
    stopwatch.during(worker.update(assignment.runId, change));
  const warn = (error: unknown): void => worker.warnAbout(labelsOf(assignment), error);
  let recorded = 0;
  const record = async (entry: unknown): Promise<void> => {
    if (!claimed || claimed.effect === null) throw new InvoqError("invalid_input", NOT_AN_EFFECT);
    const json = toJson(entry, "the effect", MAX_NOTE_BYTES);
    const position = recorded++;
    await store((ctx) => recordSideEffect(ctx, task, token, position, json));
  };
  const progress = async (news: unknown): Promise<void> => {
    const json = toJson(news ?? null, "progress", MAX_NOTE_BYTES);
    await store((ctx) => noteProgress(ctx, task, json));
  };
  return {
    cancellation,
    traceParent,
    forModel: () => modelToolsFor(worker, assignment),
    log: () => worker.resources.log.child(labelsOf(assignment)),
    // Handlers seldom wait for this, so it must not reject.
    progress: (news) => progress(news).catch(warn),
    recordEffect(entry) {
      const recording = record(entry);
      // A handler that forgets to wait for it must not take the worker down.
      recording.catch(warn);
      return recording;
    },
  };
}
