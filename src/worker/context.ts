// What all of a worker's processors share.
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { Agent } from "../agents/agent.js";
import type { Stop } from "../agents/protocol.js";
import { isUnavailable, messageOf } from "../errors.js";
import type { Handlers } from "../project/handler-list.js";
import type { Webhook } from "../project/webhook-settings.js";
import type { Catalog } from "../run/catalog.js";
import type { RunContext } from "../run/context.js";
import type { Assignment } from "../run/tasks/assignments.js";
import type { Outcome } from "../run/tasks/outcomes.js";
import type { RunStore } from "../store/run-store.js";
import type { Options } from "../store/runs/update.js";
import type { Cancellation } from "./brake.js";
import { Backlog } from "./fairness.js";
import { labelsOf, type Labels } from "./telemetry/log-labels.js";

const WARN_EVERY_MS = 10_000;

export interface Equipment {
  store: RunStore;
  /** For word that comes after the worker has closed. */
  reconnect: () => RunStore;
  log: Logger;
  catalog: Catalog;
  handlers: Handlers;
  agents: Map<string, Agent>;
  webhooks: Webhook[];
  /** Those that it takes steps from. */
  queues: string[];
  maxParallel: number | null;
  lockMs: number;
}

/** How an execution ended on this worker. */
export interface ExecutionEnd {
  assignment: Assignment;
  outcome: Outcome["kind"] | Stop["why"];
  /** Null if it never started. */
  durationMs: number | null;
}

/** A job that a worker has in hand, and the task that it is at, if any. */
export interface Hand {
  jobId: string;
  runId: string;
  task: number | null;
  cancellation: Cancellation;
  /** A closing worker gives it its whole grace period. */
  worthWaitingFor: boolean;
}

export class WorkerContext {
  readonly hands = new Set<Hand>();
  private readonly warned = new Map<string, number>();

  /** Whether it is running a step that has been in several crashes. */
  hasSuspect = false;
  phase: "starting" | "working" | "stopping" = "starting";
  draining = false;
  closed = false;
  /** Hears once of each execution. */
  observe: (ending: ExecutionEnd) => void = () => undefined;
  observeTakeover: (assignment: Assignment) => void = () => undefined;

  readonly backlog: Backlog;

  constructor(readonly equipment: Equipment) {
    this.backlog = new Backlog(equipment.store, equipment.queues);
  }

  get store(): RunStore {
    return this.equipment.store;
  }

  /** Waits out an outage: a worker that holds a result has nothing better to do than to store it. */
  async persist<Result>(write: (store: RunStore) => Promise<Result>): Promise<Result> {
    for (let pauseMs = 50; !this.closed; pauseMs = Math.min(pauseMs * 2, 1000)) {
      try {
        return await write(this.store);
      } catch (error) {
        if (!isUnavailable(error)) throw error;
        this.warn(error);
        await sleep(pauseMs);
      }
    }
    const store = this.equipment.reconnect();
    return write(store).finally(() => store.close());
  }

  change<Result>(runId: string, change: (ctx: RunContext) => Result, options?: Options<Result>): Promise<Result> {
    return this.persist((store) => store.records.change(runId, change, options));
  }

  readonly warn = (error: unknown): void => this.warnAbout({}, error);

  /** An outage repeats itself a thousand times a second, and is logged once in a while. */
  warnAbout(labels: Partial<Labels>, error: unknown): void {
    const message = messageOf(error);
    const kind = message.slice(0, 24) + (isUnavailable(error) ? "" : (labels.run_id ?? ""));
    const now = performance.now();
    if (this.closed || now - (this.warned.get(kind) ?? -Infinity) < WARN_EVERY_MS) return;
    if (this.warned.size > 100) this.warned.clear();
    this.warned.set(kind, now);
    this.equipment.log.warn(labels, message);
  }

  /** A worker that is lost cannot say so itself. */
  noteTakeover(assignment: Assignment): void {
    this.observeTakeover(assignment);
    this.equipment.log.warn(labelsOf(assignment), "step taken over");
  }

  abort(why: Stop["why"], applies: (hand: Hand) => boolean): void {
    for (const hand of this.hands) if (applies(hand)) hand.cancellation.pull(why);
  }

  /** Somebody else has withdrawn a task. @param message Its run and its id, or null if such word may have been missed. */
  readonly hearWithdrawal = (message: string | null): void => {
    const [runId = null, task] = message?.split(" ") ?? [];
    this.store.recent.doubt(runId);
    this.abort("cancelled", (hand) => hand.runId === runId && hand.task === Number(task));
  };

  /** Lets go of running work, and takes no more. */
  drain(which: "unclaimed" | "all"): void {
    this.draining = true;
    this.abort("shutdown", ({ worthWaitingFor }) => which === "all" || !worthWaitingFor);
  }

  get active(): number {
    return [...this.hands].filter(({ task }) => task !== null).length;
  }
}
