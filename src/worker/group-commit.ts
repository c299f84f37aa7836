// Inline steps that change nothing may run again anyway, so the next starts before the last is stored. Those that return
// without waiting for anything go into one commit. The first that does wait runs on while that commit is made.
import { nextTick } from "node:process";
import type { CallOutcome } from "../agents/agent.js";
import { setClock } from "../engine/lifecycle.js";
import { NEVER_COMPENSATED } from "../engine/program.js";
import type { RunContext } from "../run/context.js";
import { report } from "../run/tasks/results.js";
import { transition } from "../run/transition.js";
import { equal } from "../util/json.js";
import { startAttempt } from "./attempt.js";
import { reportOf, type Execution, type WorkerContext } from "./context.js";
import type { Lease } from "./lease.js";

/** No further step joins a commit once its steps have taken this long, or are this many. */
const LONGEST_MS = 5;
const MOST_STEPS = 50;

export function changesNothing({ assignment, executor }: Execution): boolean {
  // Checkpoints and the like have no claim, and yet they write.
  const isPlainStep = assignment.kind === "handler" && !NEVER_COMPENSATED.has(assignment.capability);
  return isPlainStep && executor.kind === "ready" && !executor.claim && !executor.limits;
}

export class GroupCommit {
  /** A change is made anew when it lacks a cell, or is overtaken. What has run is then not run again, if it still fits. */
  private readonly started: { execution: Execution; outcome: CallOutcome | null }[] = [];
  private spentMs = 0;

  constructor(
    private readonly worker: WorkerContext,
    private readonly lease: Lease,
  ) {}

  /**
   * Takes the run as far as it goes, and returns the inline step that follows the commit.
   * @param pickNext Gives the next inline step to the lease, if there is one.
   */
  async fill(ctx: RunContext, pickNext: () => Execution | null, own?: number): Promise<Execution | null> {
    for (;;) {
      const turns = this.worker.functions.run(ctx, own);
      if (turns) await turns;
      const next = pickNext();
      const known = next && this.started.find(({ execution }) => isSame(execution, next));
      if (!known) this.stopUnfinished();
      const { execution, outcome } = known ?? (next && (await this.start(next))) ?? { execution: next };
      if (!execution || !outcome) return execution;
      setClock(ctx.run.engine, this.worker.store.clock.now());
      transition(ctx, () => report(ctx, { outcome, ...reportOf(execution) }));
    }
  }

  private async start(execution: Execution): Promise<GroupCommit["started"][number] | null> {
    const { worker, lease } = this;
    const { executor } = execution;
    const isFull = this.spentMs > LONGEST_MS || this.started.length >= MOST_STEPS;
    if (executor.kind !== "ready" || !changesNothing(execution) || isFull) return null;
    lease.acts = false;
    const { ended, stopwatch } = (execution.attempt = startAttempt(worker, lease, execution, executor));
    // Node runs this tick when no promise callback is left, and before any I/O.
    const returned = await new Promise<CallOutcome | null>((resolve) => {
      void ended.then(resolve);
      nextTick(resolve, null);
    });
    // What it has asked to be stored, such as its progress, needs its task to be there.
    const outcome = stopwatch.isWaiting ? null : returned;
    this.started.push({ execution, outcome });
    if (outcome) {
      this.spentMs += execution.durationMs ?? 0;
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
