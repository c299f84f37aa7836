// One execution while its handler or call runs: timed, traced, and stopped when its lease ends.
import type { CallOutcome } from "../agents/agent.js";
import type { Executor } from "../executors/executor.js";
import type { TraceParent } from "../util/tracing.js";
import type { Blame } from "./blame.js";
import type { WorkerContext } from "./context.js";
import type { Attempt, Execution } from "./execution.js";
import { blameFor } from "./interruption.js";
import type { Lease } from "./lease.js";
import { Stopwatch } from "./stopwatch.js";
import { traced } from "./telemetry/spans.js";
import { toolsFor } from "./tools.js";

export function startAttempt(worker: WorkerContext, lease: Lease, execution: Execution, executor: Executor): Attempt {
  const { assignment, ancestry } = execution;
  const { cancellation } = lease;
  const stopwatch = new Stopwatch(worker.store.clock, worker.blockedMs, executor.timeoutMs, () =>
    lease.revoke("timeout"),
  );
  const blame: Blame = (error, isSure) => blameFor(worker, execution, isSure ? cancellation : null, error);
  lease.stopwatch = stopwatch;
  cancellation.asHandler = (abort) => worker.withBlame(blame, abort);
  const start = (span: TraceParent | null): Promise<CallOutcome> =>
    worker.withBlame(blame, () => executor.execute(toolsFor(worker, execution, { cancellation, stopwatch }, span)));
  const running = cancellation.why ? null : traced(assignment, ancestry ?? { parent: null }, cancellation, start);
  const end = (outcome: CallOutcome | null): CallOutcome | null => {
    execution.durationMs = stopwatch.stop();
    if (lease.stopwatch === stopwatch) lease.stopwatch = undefined;
    return cancellation.why ? null : outcome;
  };
  const ended = (running ? cancellation.unlessCancelled(running) : Promise.resolve(null)).then(end);
  return { cancellation, stopwatch, running, ended };
}
