// One go at an assignment, from its start to its report, whatever interrupts it.
import type { CallOutcome } from "../agents/agent.js";
import { TOO_SLOW } from "../engine/state.js";
import type { Executor } from "../executors/executor.js";
import type { RunContext } from "../run/context.js";
import type { TraceParent } from "../run/spans.js";
import type { AgentAssignment, Assignment } from "../run/tasks/assignments.js";
import { giveBack } from "../run/tasks/claims.js";
import type { Failed, Outcome } from "../run/tasks/outcomes.js";
import { report, reportBrokenOff, SETTLE_MS, type Report } from "../run/tasks/results.js";
import { keepHandoff } from "../store/admin/handoffs.js";
import { LONGEST_TIMER_MS, within } from "../util/timing.js";
import type { Cancellation } from "./brake.js";
import type { ExecutionEnd, WorkerContext } from "./context.js";
import { labelsOf } from "./telemetry/log-labels.js";
import { traced } from "./telemetry/spans.js";
import { toolsOf, type Tools } from "./tools.js";

const SETTLE_ON_SHUTDOWN_MS = 300;

/** `unfinished` when the task has to go to another worker. */
export type Ending = "finished" | "unfinished";

export class Execution {
  private startedAt: number | null = null;
  private counted = false;

  constructor(
    private readonly worker: WorkerContext,
    private readonly assignment: Assignment,
    private readonly identity: Omit<Report, "outcome">,
    private readonly cancellation: Cancellation,
    /** Stores the report of an execution that nothing has stopped, and goes on from there. */
    private readonly advance: (change: (ctx: RunContext) => void) => Promise<void>,
  ) {}

  async run({ execute, deadline, claim }: Executor, parent: TraceParent | null): Promise<Ending> {
    const { cancellation } = this;
    this.startedAt = performance.now();
    const disarm = this.stopAfter(deadline);
    const starts = !cancellation.why;
    const performed: Promise<CallOutcome> = starts
      ? traced(this.assignment, parent, cancellation, (own) => execute(this.tools(own)))
      : Promise.resolve(NEVER_STARTED);
    const outcome = await cancellation.unlessPulled(performed);
    disarm();
    if (outcome && !cancellation.why) return this.conclude(outcome);

    const why = cancellation.why ?? "cancelled";
    this.note(why, { reason: why });
    const lettingGo = why === "lock_lost" || why === "shutdown";
    if (this.assignment.kind === "undo") {
      if (lettingGo) return "unfinished";
      // Two attempts should not overlap.
      await within(SETTLE_MS, performed);
      await this.report(TIMED_OUT);
      return "finished";
    }
    if (lettingGo && claim && !starts && (await this.giveBack())) return "unfinished";
    if (!lettingGo) await this.passTime();
    if (this.identity.effect === null) return lettingGo ? "unfinished" : "finished";

    // An effect: what became of it still matters.
    const settle = (told: CallOutcome): Promise<Ending> =>
      lettingGo && told.kind === "failure" ? this.breakOff(told, claim?.repeatable) : this.conclude(told, this.commit);
    const settled = await within(why === "shutdown" ? SETTLE_ON_SHUTDOWN_MS : SETTLE_MS + 10, performed);
    if (settled) return settle(settled);
    void performed.then(settle).catch(this.warn);
    if (lettingGo) return "unfinished";
    await this.passTime();
    return "finished";
  }

  async conclude(outcome: CallOutcome, commit = this.advance): Promise<"finished"> {
    await this.report(outcome, commit);
    return "finished";
  }

  /** An effect that fails because its worker let go has not failed by itself. */
  private async breakOff(outcome: CallOutcome & Failed, repeatable = false): Promise<Ending> {
    if (outcome.reason === "unreachable" && (await this.giveBack())) return "unfinished";
    if (repeatable) {
      this.note("failure", outcome);
      await this.commit((ctx) => reportBrokenOff(ctx, { outcome, ...this.identity }));
      return "unfinished";
    }
    // Nobody knows how far a handler got.
    const cutShort = outcome.acted && outcome.reason === "handler_error";
    await this.report(cutShort ? { ...outcome, reason: "outcome_unknown" } : outcome);
    return "finished";
  }

  private async report({ late, ...outcome }: CallOutcome, commit = this.commit): Promise<void> {
    if (this.assignment.kind === "agent") outcome.handoff = await this.keepHandoff(this.assignment, outcome);
    this.note(outcome.kind, outcome.kind === "failure" ? outcome : {});
    await commit((ctx) => report(ctx, { outcome, ...this.identity }));
    void late?.then((answer) => (answer ? this.report(answer) : undefined)).catch(this.warn);
  }

  private readonly commit = (change: (ctx: RunContext) => void): Promise<void> =>
    this.worker.change(this.assignment.runId, change, { own: this.identity.task, durable: true });

  private async keepHandoff(assignment: AgentAssignment, { output }: Outcome): Promise<string | undefined> {
    if (assignment.call === undefined) return undefined;
    const from = { agent_id: assignment.order.agent, call_id: assignment.callId, run_id: assignment.runId };
    return this.worker.persist((store) => keepHandoff(store, from, output));
  }

  private giveBack(): Promise<boolean> {
    const { task, token } = this.identity;
    return this.worker.change(this.assignment.runId, (ctx) => giveBack(ctx, task, token));
  }

  private passTime(): Promise<void> {
    return this.commit(() => undefined);
  }

  /** Timers fire a little early at times, and the record must agree that the deadline has passed. */
  private stopAfter(deadline: number | null): () => void {
    let timer: NodeJS.Timeout | undefined;
    const check = (): void => {
      const left = (deadline ?? Infinity) + 2 - this.worker.store.clock.now();
      if (left <= 0) this.cancellation.pull("timeout");
      else if (left < LONGEST_TIMER_MS) timer = setTimeout(check, left);
    };
    check();
    return () => clearTimeout(timer);
  }

  private readonly warn = (error: unknown): void => this.worker.warnAbout(labelsOf(this.assignment), error);

  /** Logs no message or output: either may quote a payload. */
  private note(outcome: ExecutionEnd["outcome"], { reason, stack }: Partial<Failed>): void {
    const { worker, assignment, startedAt } = this;
    const durationMs = startedAt === null ? null : performance.now() - startedAt;
    // A step that was stopped may still answer, and is not counted again.
    if (!this.counted) worker.observe({ assignment, outcome, durationMs });
    this.counted = true;

    const { log } = worker.equipment;
    const what = assignment.kind === "undo" ? "undo" : "step";
    const succeeded = outcome === "success" || outcome === "accepted";
    if (succeeded && !log.isLevelEnabled("debug")) return;
    const line = { ...labelsOf(assignment), reason, duration_ms: durationMs && Math.round(durationMs), stack };
    if (succeeded) log.debug(line, `${what} finished`);
    else log.warn(line, `${what} ${outcome === "failure" ? "failed" : "stopped"}`);
  }

  private tools(traceParent: TraceParent | null): Tools {
    const { worker, assignment, identity, cancellation, warn } = this;
    const change = (change: (ctx: RunContext) => void): Promise<void> => worker.change(assignment.runId, change);
    return toolsOf({ assignment, identity, cancellation, log: worker.equipment.log, change, warn }, traceParent);
  }
}

const NEVER_STARTED: Failed = {
  kind: "failure",
  reason: "cancelled",
  message: "it was stopped before it started",
  retry: true,
  acted: false,
};

export const TIMED_OUT: Failed = { kind: "failure", reason: "timeout", message: TOO_SLOW, retry: true, acted: true };
