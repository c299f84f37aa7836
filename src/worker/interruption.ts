// How an execution ends when its lease does: by a timeout, a cancellation, a lost lock, a shutdown, or an error
// that it left uncaught.
import type { CallOutcome } from "../agents/agent.js";
import type { Stop } from "../agents/protocol.js";
import { TOO_SLOW } from "../engine/faults.js";
import { messageOf } from "../errors.js";
import type { RunContext } from "../run/context.js";
import { timeOutTask } from "../run/deadlines.js";
import { giveBack } from "../run/tasks/claims.js";
import type { Failed } from "../run/tasks/outcomes.js";
import { reportBrokenOff } from "../run/tasks/reports.js";
import { SETTLE_MS } from "../run/tasks/results.js";
import { failureOf } from "../executors/handler.js";
import { framesOf } from "../util/frames.js";
import { within } from "../util/timing.js";
import { type WorkerContext } from "./context.js";
import { reportOf, type Execution } from "./execution.js";
import type { Cancellation } from "./lease.js";
import { labelsOf } from "./telemetry/log-labels.js";

const SETTLE_ON_SHUTDOWN_MS = 300;

/** `unfinished` when the task has to go to another worker. */
export type Ending = "finished" | "unfinished";

interface Interruption {
  worker: WorkerContext;
  execution: Execution;
  why: Stop["why"];
  /** Null if it was stopped before it started. */
  running: Promise<CallOutcome> | null;
  report: (outcome: CallOutcome) => Promise<Ending>;
}

const NEVER_STARTED: Failed = {
  kind: "failure",
  reason: "cancelled",
  message: "it was stopped before it started",
  retry: true,
  acted: false,
};

const TIMED_OUT: Failed = { kind: "failure", reason: "timeout", message: TOO_SLOW, retry: true, acted: true };

const UNANSWERED: Failed = { ...TIMED_OUT, message: "asking what became of it has timed out" };

export async function endInterrupted(interruption: Interruption): Promise<Ending> {
  const { worker, execution, why, report } = interruption;
  if (why === "uncaught_error") return failForUncaught(interruption);
  const { assignment, claimed } = execution;
  const { after } = worker.store.clock;
  const running: Promise<CallOutcome> = interruption.running ?? Promise.resolve(NEVER_STARTED);
  // The worker lets go of a task that is still wanted. Otherwise the task itself is over.
  const lettingGo = why === "lock_lost" || why === "shutdown";
  worker.noteEnd(execution, why, { reason: why });

  if (assignment.kind === "reconcile") return lettingGo ? "unfinished" : report(UNANSWERED);
  if (assignment.kind === "undo") {
    if (lettingGo) return "unfinished";
    // Two attempts should not overlap.
    await within(SETTLE_MS, running, after);
    return report(TIMED_OUT);
  }
  if (lettingGo && claimed && !interruption.running && (await giveClaimBack(interruption))) return "unfinished";
  if (why === "timeout") await commit(interruption, (ctx) => timeOutTask(ctx, execution, assignment.kind === "agent"));
  if (!claimed || claimed.effect === null) return lettingGo ? "unfinished" : "finished";

  // An effect: what became of it still matters.
  const settle = (told: CallOutcome): Promise<Ending> =>
    lettingGo && told.kind === "failure" ? breakOff(interruption, told) : report(told);
  const settled = await within(why === "shutdown" ? SETTLE_ON_SHUTDOWN_MS : SETTLE_MS + 10, running, after);
  if (settled) return settle(settled);
  running.then(settle).catch((error: unknown) => worker.warnAbout(labelsOf(assignment), error));
  if (lettingGo) return "unfinished";
  // Every change lets time pass first, so an empty one ends the record's wait for it.
  await commit(interruption, () => undefined);
  return "finished";
}

/** Stops the execution, if it is still running and surely the cause. Otherwise the log is the only place for the message. */
export function blameFor(
  worker: WorkerContext,
  execution: Execution,
  cancellation: Cancellation | null,
  error: unknown,
): void {
  const fails = execution.durationMs === undefined && cancellation?.why === null;
  const line = {
    ...labelsOf(execution.assignment),
    error: fails ? undefined : messageOf(error),
    stack: framesOf(error),
  };
  worker.resources.log.error(line, "step left an error uncaught");
  if (!fails) return;
  execution.uncaught = error;
  cancellation.cancel("uncaught_error");
}

/** Its undo waits a while for it to return, and is given what it returned. */
async function failForUncaught({ worker, execution, running, report }: Interruption): Promise<Ending> {
  const { assignment, uncaught } = execution;
  const settled = running && (await within(SETTLE_MS, running, worker.store.clock.after));
  const reason = !settled ? "outcome_unknown" : assignment.kind === "agent" ? "agent_error" : "handler_error";
  const failure = failureOf(uncaught);
  const message = `it left an error uncaught: ${failure.message}`;
  const ending = await report({ ...failure, reason, message, acted: true, output: settled?.output });
  const isEffect = (execution.claimed?.effect ?? null) !== null;
  if (!settled && isEffect)
    running?.then(report).catch((error: unknown) => worker.warnAbout(labelsOf(assignment), error));
  return ending;
}

/** An effect that fails because its worker let go has not failed by itself. */
async function breakOff(interruption: Interruption, outcome: CallOutcome & Failed): Promise<Ending> {
  const { worker, execution, report } = interruption;
  const { executor } = execution;
  if (outcome.reason === "unreachable" && (await giveClaimBack(interruption))) return "unfinished";
  if (executor.kind === "ready" && executor.claim?.repeatable) {
    worker.noteEnd(execution, "failure", outcome);
    await commit(interruption, (ctx) => reportBrokenOff(ctx, reportOf(execution, outcome)));
    return "unfinished";
  }
  // Nobody knows how far a handler got.
  const cutShort = outcome.acted && outcome.reason === "handler_error";
  return report(cutShort ? { ...outcome, reason: "outcome_unknown" } : outcome);
}

function giveClaimBack({ worker, execution: { assignment, task, token } }: Interruption): Promise<boolean> {
  return worker.update(assignment.runId, (ctx) => giveBack(ctx, task, token));
}

function commit({ worker, execution }: Interruption, change: (ctx: RunContext) => void): Promise<void> {
  return worker.update(execution.assignment.runId, change, { own: execution.task, durable: true });
}
