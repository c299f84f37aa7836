// Inline steps that change nothing may run again anyway, so the next starts before the last is stored. Those that return
// without waiting for anything go into one commit. The first that does wait runs on while that commit is made.
import { nextTick } from "node:process";
import type { CallOutcome } from "../agents/agent.js";
import { setClock } from "../engine/lifecycle.js";
import { NEVER_COMPENSATED } from "../engine/program.js";
import type { Executor } from "../executors/executor.js";
import type { RunContext } from "../run/context.js";
import { report } from "../run/tasks/reports.js";
import { transition } from "../run/transition.js";
import { equal } from "../util/json.js";
import { startAttempt } from "./attempt.js";
import { type WorkerContext } from "./context.js";
import { reportOf, type Execution } from "./execution.js";
import type { Lease } from "./lease.js";

/** No further step joins a commit once its steps are this many, or have taken this long, with the other runs' in between. */
const LONGEST_MS = 25;
const MOST_STEPS = 50;

export function changesNothing({ assignment, executor }: Execution): boolean {
  // Checkpoints and the like have no claim, and yet they write.
  const isPlainStep = assignment.kind === "handler" && !NEVER_COMPENSATED.has(assignment.capability);
  return isPlainStep && executor.kind === "ready" && !executor.claim && !executor.limits;
}

interface Started {
  execution: Execution;
  /** Null if it did not return at once. */
  outcome: CallOutcome | null;
}

export class GroupCommit {
  /** A change is made anew when it lacks a cell, or is overtaken. What has run is then not run again, if it still fits. */
  private readonly started: Started[] = [];
  private spentMs = 0;

  constructor(
    private readonly worker: WorkerContext,
    private readonly lease: Lease,
  ) {}

  /**
   * Takes the run as far as it goes, and returns the step that follows the commit.
   * @param pickNext Gives the next step to the lease, if there is one.
   */
  async fill(ctx: RunContext, pickNext: () => Execution | null): Promise<Execution | null> {
    for (;;) {
      const turns = this.worker.functions.run(ctx);
      if (turns) await turns;
      const next = pickNext();
      let started = next && this.started.find(({ execution }) => isSame(execution, next));
      if (!started) {
        this.stopUnfinished();
        if (next?.executor.kind !== "ready" || next.eager || !changesNothing(next) || !this.hasRoom(ctx)) return next;
        started = await this.start(next, next.executor);
      }
      const { execution, outcome } = started;
      if (!outcome) return execution;
      setClock(ctx.run.engine, this.worker.store.clock.now());
      transition(ctx, () => report(ctx, reportOf(execution, outcome)));
    }
  }

  /** After a crash, the record has to show which step is running, in case that was the cause. */
  private hasRoom({ run }: RunContext): boolean {
    const hasCrashed = run.lostOwner === true || this.lease.delivered.crashes.count > 0;
    return !hasCrashed && this.spentMs <= LONGEST_MS && this.started.length < MOST_STEPS;
  }

  private async start(execution: Execution, executor: Executor): Promise<Started> {
    const { worker, lease } = this;
    // Not by its stopwatch, which leaves out the time in which the event loop is blocked.
    const startedAt = worker.store.clock.monotonic();
    lease.acts = false;
    const { ended, stopwatch } = (execution.attempt = startAttempt(worker, lease, execution, executor));
    // Node runs this tick when no promise callback is left, and before any I/O.
    const returned = await new Promise<CallOutcome | null>((resolve) => {
      void ended.then(resolve);
      nextTick(resolve, null);
    });
    this.spentMs += worker.store.clock.monotonic() - startedAt;
    // What it has asked to be stored, such as its progress, needs its task to be there.
    const outcome = stopwatch.isWaiting ? null : returned;
    this.started.push({ execution, outcome });
    if (outcome) {
      worker.noteEnd(execution, outcome.kind, outcome.kind === "failure" ? outcome : {});
      lease.moveOn();
    }
    return { execution, outcome };
  }

  private stopUnfinished(): void {
    const last = this.started.at(-1);
    if (!last || last.outcome) return;
    this.started.pop();
    this.lease.moveOn();
    last.execution.attempt?.cancellation.cancel("cancelled");
  }
}

function isSame({ task, assignment: one }: Execution, { task: otherTask, assignment: other }: Execution): boolean {
  if (task !== otherTask || one.kind !== "handler" || other.kind !== "handler") return false;
  const isSameStep = one.key === other.key && one.capability === other.capability && one.domain === other.domain;
  return isSameStep && one.step === other.step && equal(one.input, other.input);
}
