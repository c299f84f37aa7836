// Runs handlers and agents on the terms that a worker would, and reports what became of them.
import { AsyncLocalStorage } from "node:async_hooks";
import { pino } from "pino";
import { InvoqError, messageOf } from "../errors.js";
import type { Executor } from "../executors/executor.js";
import type { Project } from "../project/project.js";
import type { RunContext } from "../run/context.js";
import { assignmentOf, type Assignment } from "../run/tasks/assignments.js";
import { claim, markUnserved } from "../run/tasks/claims.js";
import type { Outcome } from "../run/tasks/outcomes.js";
import { report, type Report } from "../run/tasks/results.js";
import { findTask } from "../run/tasks/tasks.js";
import type { Memory } from "../store/memory/store.js";
import { logLevel } from "../util/log-level.js";
import { Cancellation } from "../worker/brake.js";
import { TIMED_OUT } from "../worker/interruption.js";
import { offerFor } from "../worker/offers.js";
import { labelsOf } from "../worker/telemetry/log-labels.js";
import { toolsOf, type Tools } from "../worker/tools.js";

interface Running {
  /** The times until which it is in `clock.sleep`, and the way to wake it from each. */
  sleeps: { until: number; wake: () => void }[];
  assignment: Assignment;
  identity: Omit<Report, "outcome">;
  deadline: number | null;
  cancellation: Cancellation;
  tell: (outcome: Outcome) => void;
}

export class Executions {
  /** By token. One that has been stopped stays until it returns. */
  readonly running = new Map<string, Running>();
  private readonly current = new AsyncLocalStorage<Running>();
  private readonly log = pino({ level: logLevel("silent") }, process.stderr);

  /** @param stir Hears when an execution has changed something. */
  constructor(
    private readonly memory: Memory,
    private readonly project: Pick<Project, "handlers" | "agents">,
    private readonly stir: () => void,
  ) {}

  /** The times at which one runs out, or wakes. */
  get times(): number[] {
    return [...this.running.values()].flatMap(({ deadline, cancellation, sleeps }) => [
      ...(deadline === null || cancellation.why ? [] : [deadline + 1]),
      ...sleeps.map(({ until }) => until),
    ]);
  }

  /** The steps that are at work rather than asleep. */
  get awake(): string[] {
    return [...this.running.values()].flatMap(({ sleeps, assignment }) => (sleeps.length > 0 ? [] : assignment.step));
  }

  sleep(ms: number): Promise<void> {
    const running = this.current.getStore();
    if (!running)
      throw new InvoqError("invalid_input", "clock.sleep is for handlers and scripts; in a test, use clock.advance");
    return new Promise((wake) => {
      running.sleeps.push({ until: this.memory.now + ms, wake });
      this.stir();
    });
  }

  /** False if none was due. */
  wakeDue(): boolean {
    const isDue = ({ until }: Running["sleeps"][number]): boolean => until <= this.memory.now;
    const woken = [...this.running.values()].filter(({ sleeps }) => sleeps.some(isDue));
    for (const running of woken) {
      for (const { wake } of running.sleeps.filter(isDue)) wake();
      running.sleeps = running.sleeps.filter((sleep) => !isDue(sleep));
    }
    return woken.length > 0;
  }

  startDue({ run }: RunContext): void {
    for (const task of run.tasks) {
      const isDue = task.kind === "work" || (task.kind === "undo" && task.notBefore <= this.memory.now);
      const token = `${run.id} ${task.id}`;
      if (isDue && !this.running.has(token)) this.start(run.id, task.id, token);
    }
  }

  stopUnwanted(): void {
    for (const { assignment, identity, deadline, cancellation, tell } of this.running.values()) {
      if (cancellation.why) continue;
      const wanted = findTask(this.memory.read(assignment.runId), identity.task);
      if (deadline !== null && this.memory.now > deadline) {
        cancellation.pull("timeout");
        if (assignment.kind === "undo") tell(TIMED_OUT);
      } else if (!wanted || "stopping" in wanted) cancellation.pull("cancelled");
    }
  }

  private start(runId: string, task: number, token: string): void {
    const { memory } = this;
    const assignment = assignmentOf(memory.read(runId), task);
    if (!assignment || (assignment.kind === "undo" && assignment.effect.items)) return;
    const offer = offerFor(this.project, assignment, memory.now);
    if (offer.kind === "unserved") {
      memory.change(runId, (ctx) => markUnserved(ctx, task, offer.why));
      return;
    }

    const terms = offer.kind === "ready" && offer.claim;
    const claimed = terms ? memory.change(runId, (ctx) => claim(ctx, task, { token, ...terms })) : { effect: null };
    if (!claimed) return;
    const identity = { task, token, ...claimed };
    const tell = (outcome: Outcome): void => memory.change(runId, (ctx) => report(ctx, { outcome, ...identity }));
    if (offer.kind !== "ready") return tell(offer);
    const running = {
      assignment,
      identity,
      deadline: offer.deadline,
      cancellation: new Cancellation(),
      tell,
      sleeps: [],
    };
    this.running.set(token, running);
    void this.current.run(running, () => this.execute(offer, running));
  }

  private async execute(offer: Executor, running: Running): Promise<void> {
    // Users' code never runs in the middle of a round.
    await Promise.resolve();
    const { late, ...outcome } = await offer.execute(this.toolsFor(running));
    if (outcome.kind === "failure") {
      const { reason, message, stack } = outcome;
      this.log.warn({ ...labelsOf(running.assignment), reason, stack }, message);
    }
    running.tell(outcome);
    this.stir();
    const answer = await late;
    if (answer) running.tell(answer);
    this.running.delete(running.identity.token);
    this.stir();
  }

  private toolsFor({ assignment, identity, cancellation }: Running): Tools {
    const change = async (change: (ctx: RunContext) => void): Promise<void> => {
      await Promise.resolve();
      this.memory.change(assignment.runId, change);
    };
    const warn = (error: unknown): void => this.log.warn(labelsOf(assignment), messageOf(error));
    return toolsOf({ assignment, identity, cancellation, log: this.log, change, warn }, null);
  }
}
