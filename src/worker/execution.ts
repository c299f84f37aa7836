import type { CallOutcome } from "../agents/agent.js";
import type { Selection } from "../executors/executor.js";
import type { LostEffect } from "../operations/losses/lost-effects.js";
import type { RunContext } from "../run/context.js";
import type { Assignment } from "../run/tasks/assignments.js";
import type { Claimed } from "../run/tasks/claims.js";
import type { Report } from "../run/tasks/reports.js";
import type { ActiveJob, JobPlan } from "../store/job-queue.js";
import { Cancellation } from "./lease.js";
import { Stopwatch } from "./stopwatch.js";
import { ancestryOf, type Ancestry } from "./telemetry/spans.js";

/** One go at a task, by this worker. */
export interface Execution {
  task: number;
  /** Unique to it. */
  token: string;
  /** What the journal keeps of its run. */
  origin: Pick<LostEffect, "owner" | "runs" | "tags">;
  assignment: Assignment;
  executor: Selection;
  wasUnserved: boolean;
  isInline: boolean;
  /** The paused workflow that it has to wait for. */
  pausedBy: string | undefined;
  /** The cells that its report is likely to need. */
  reads: string[] | undefined;
  ancestry?: Ancestry;
  /** Set if it is eager: its job, which the commit that adds its task takes for this worker. */
  eager?: { plan: JobPlan; job: ActiveJob } | undefined;
  /** Absent until the claim has been tried. */
  claimed?: Claimed;
  /** Set if it has started before the commit that adds its task. */
  attempt?: Attempt;
  /** Until it ended, or was stopped. */
  durationMs?: number;
  /** What it left uncaught while it ran. */
  uncaught?: unknown;
  /** One that was stopped may still answer, and is not counted again. */
  counted?: boolean;
}

/** An execution whose handler or call has been started. */
export interface Attempt {
  cancellation: Cancellation;
  stopwatch: Stopwatch;
  /** Null if it was stopped before it started. */
  running: Promise<CallOutcome> | null;
  /** Null as soon as it is stopped. */
  ended: Promise<CallOutcome | null>;
}

export function reportOf({ task, token, claimed, durationMs = 0 }: Execution, outcome: Report["outcome"]): Report {
  return { task, token, outcome, effect: claimed?.effect ?? null, durationMs: Math.floor(durationMs) };
}

/** Only for the execution that a change has settled on. */
export function openSpans(ctx: RunContext, execution: Execution): Execution {
  if (execution.executor.kind === "ready") execution.ancestry = ancestryOf(ctx, execution.task);
  return execution;
}
