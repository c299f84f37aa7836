// One go at an assignment, from its start to its report, whatever interrupts it.
import type { CallOutcome } from "../agents/agent.js";
import { Stop } from "../agents/protocol.js";
import { InvoqError } from "../errors.js";
import type { Assignment } from "../host/assignments.js";
import { giveBack, NOT_AN_EFFECT, noteProgress, recordSideEffect } from "../host/claims.js";
import { report, SETTLE_MS, type Outcome, type Report } from "../host/reports.js";
import { keepHandoff } from "../store/handoffs.js";
import { LONGEST_TIMER_MS, unlessAborted, within } from "../timing.js";
import { toJson } from "../values.js";
import type { Performer, Tools } from "./performer.js";
import type { Station } from "./station.js";

const SETTLE_ON_SHUTDOWN_MS = 300;
const MAX_NOTE_BYTES = 64 * 1024;

export class Execution {
  private recorded = 0;

  constructor(
    private readonly station: Station,
    private readonly assignment: Assignment,
    private readonly identity: Omit<Report, "outcome">,
    private readonly controller: AbortController,
  ) {}

  /** `unfinished` when the task has to go to another worker. */
  async run({ perform, deadline, claim }: Performer): Promise<"finished" | "unfinished"> {
    const { signal } = this.controller;

    const disarm = this.stopAfter(deadline);
    const performed = signal.aborted ? Promise.resolve(NEVER_STARTED) : perform(this.tools());
    const outcome = await unlessAborted(signal, performed);
    disarm();
    if (outcome && !signal.aborted) {
      await this.report(outcome);
      return "finished";
    }

    const reason: unknown = signal.reason;
    const why = reason instanceof Stop ? reason.why : "cancelled";
    const lettingGo = why === "lock_lost" || why === "shutdown";
    if (this.assignment.kind === "undo") {
      if (lettingGo) return "unfinished";
      // Two attempts should not overlap.
      await within(SETTLE_MS, performed);
      await this.report({ ...NEVER_STARTED, message: "it did not finish before its timeout" });
      return "finished";
    }
    if (!lettingGo) await this.passTime();
    if (this.identity.effect === null) return lettingGo ? "unfinished" : "finished";

    // An effect: what became of it still matters.
    const settled = await within(why === "shutdown" ? SETTLE_ON_SHUTDOWN_MS : SETTLE_MS + 10, performed);
    if (settled === NEVER_STARTED && lettingGo && (await this.giveBack())) return "unfinished";
    if (settled?.kind === "failure" && lettingGo && claim?.repeatable) return "unfinished";
    if (settled) {
      await this.report(settled);
      return "finished";
    }
    void performed.then((late) => this.report(late)).catch(this.station.warn);
    if (lettingGo) return "unfinished";
    await this.passTime();
    return "finished";
  }

  async report({ late, ...told }: CallOutcome): Promise<void> {
    const { task } = this.identity;
    const outcome = { ...told, handoff: await this.keepHandoff(told) };
    this.log(outcome);
    await this.station.change(this.assignment.runId, (host) => report(host, { ...this.identity, outcome }), {
      own: task,
    });
    void late?.then((answer) => (answer.kind === "success" ? this.report(answer) : undefined)).catch(this.station.warn);
  }

  private async keepHandoff({ output }: Outcome): Promise<string | undefined> {
    const { assignment } = this;
    if (assignment.kind !== "agent" || assignment.call === undefined) return undefined;
    const from = { agent_id: assignment.order.agent, call_id: assignment.callId, run_id: assignment.runId };
    return this.station.persist((store) => keepHandoff(store, from, output));
  }

  private giveBack(): Promise<boolean> {
    const { task, token } = this.identity;
    return this.station.change(this.assignment.runId, (host) => giveBack(host, task, token));
  }

  private passTime(): Promise<void> {
    return this.station.change(this.assignment.runId, () => undefined, { own: this.identity.task });
  }

  /** Timers fire a little early at times, and the record must agree that the deadline has passed. */
  private stopAfter(deadline: number | null): () => void {
    let timer: NodeJS.Timeout | undefined;
    const check = (): void => {
      const left = (deadline ?? Infinity) + 2 - this.station.store.clock.now();
      if (left <= 0) this.controller.abort(new Stop("timeout"));
      else if (left < LONGEST_TIMER_MS) timer = setTimeout(check, left);
    };
    check();
    return () => clearTimeout(timer);
  }

  private get labels(): { run_id: string; step: string; attempt: number } {
    const { runId, step, attempt } = this.assignment;
    return { run_id: runId, step, attempt };
  }

  private log(outcome: Outcome): void {
    const { log } = this.station.equipment;
    const what = this.assignment.kind === "undo" ? "undo" : "step";
    const stop: unknown = this.controller.signal.reason;
    if (outcome.kind === "failure")
      log.warn({ ...this.labels, reason: stop instanceof Stop ? stop.why : outcome.reason }, `${what} failed`);
    else log.debug(this.labels, `${what} finished`);
  }

  private tools(): Tools {
    const { runId } = this.assignment;
    const { task } = this.identity;
    return {
      signal: this.controller.signal,
      log: () => this.station.equipment.log.child(this.labels),
      // Handlers seldom wait for this, so it must not reject.
      progress: async (update) => {
        try {
          const json = toJson(update ?? null, "progress", MAX_NOTE_BYTES);
          await this.station.change(runId, (host) => noteProgress(host, task, json));
        } catch (error) {
          this.station.warn(error);
        }
      },
      recordEffect: (entry) => {
        const recorded = this.record(entry);
        // A handler that forgets to wait for it must not take the worker down.
        recorded.catch(this.station.warn);
        return recorded;
      },
    };
  }

  private async record(entry: unknown): Promise<void> {
    const { task, token, effect } = this.identity;
    if (effect === null) throw new InvoqError("invalid_input", NOT_AN_EFFECT);
    const json = toJson(entry, "the effect", MAX_NOTE_BYTES);
    const position = this.recorded++;
    await this.station.change(this.assignment.runId, (host) => recordSideEffect(host, task, token, position, json));
  }
}

const NEVER_STARTED = {
  kind: "failure",
  reason: "cancelled",
  message: "it was stopped before it started",
  retry: true,
  acted: false,
} as const;
