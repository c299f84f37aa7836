// What an execution is given beside its assignment, on a worker and in the test kit alike.
import type { Logger } from "pino";
import { InvoqError } from "../errors.js";
import type { StepContext } from "../handlers.js";
import type { RunContext } from "../run/context.js";
import type { TraceParent } from "../run/spans.js";
import type { Assignment } from "../run/tasks/assignments.js";
import { NOT_AN_EFFECT, noteProgress, recordSideEffect } from "../run/tasks/claims.js";
import type { Report } from "../run/tasks/results.js";
import { toJson } from "../util/values.js";
import type { Cancellation } from "./brake.js";
import { labelsOf } from "./telemetry/log-labels.js";

const MAX_NOTE_BYTES = 64 * 1024;

export type Tools = Pick<StepContext, "progress" | "recordEffect"> & {
  cancellation: Cancellation;
  log: () => Logger;
  traceParent: TraceParent | null;
};

interface Workplace {
  assignment: Assignment;
  identity: Omit<Report, "outcome">;
  cancellation: Cancellation;
  log: Logger;
  change: (change: (ctx: RunContext) => void) => Promise<void>;
  warn: (error: unknown) => void;
}

export function toolsOf(
  { assignment, identity: { task, token, effect }, cancellation, log, change, warn }: Workplace,
  traceParent: TraceParent | null,
): Tools {
  let recorded = 0;
  const record = async (entry: unknown): Promise<void> => {
    if (effect === null) throw new InvoqError("invalid_input", NOT_AN_EFFECT);
    const json = toJson(entry, "the effect", MAX_NOTE_BYTES);
    const position = recorded++;
    await change((ctx) => recordSideEffect(ctx, task, token, position, json));
  };
  const progress = async (update: unknown): Promise<void> => {
    const json = toJson(update ?? null, "progress", MAX_NOTE_BYTES);
    await change((ctx) => noteProgress(ctx, task, json));
  };
  return {
    cancellation,
    traceParent,
    log: () => log.child(labelsOf(assignment)),
    // Handlers seldom wait for this, so it must not reject.
    progress: (update) => progress(update).catch(warn),
    recordEffect(entry) {
      const recording = record(entry);
      // A handler that forgets to wait for it must not take the worker down.
      recording.catch(warn);
      return recording;
    },
  };
}
