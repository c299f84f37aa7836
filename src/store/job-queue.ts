// What invoq needs of a job queue. Jobs only deliver, at least once: the record of the run says what is to be done.
import { z } from "zod";
import type { Crashes } from "../engine/state.js";
import { PRIORITIES, type Priority } from "../run/run.js";
import { scope } from "../run/scope.js";
import type { JobAddress } from "./keys.js";

export const frameData = z.object({ run: z.string(), frame: z.int() });
/** `reads` names the cells that the job will need, to save it a round trip. `since` is when its run's time slice began.
 * `frame` is set for a workflow task. The others are for sharing out the workers. */
export const taskData = z.object({
  run: z.string(),
  task: z.int(),
  reads: z.array(z.string()).optional(),
  frame: z.int().optional(),
  since: z.number().optional(),
  workflow: z.string().optional(),
  capability: z.string().optional(),
  priority: z.enum(PRIORITIES).optional(),
});

export const eventData = z.object({
  id: z.string(),
  type: z.string(),
  event: z.record(z.string(), z.json()),
  principal: z.string(),
  scope: scope.optional(),
});
export type EventData = z.output<typeof eventData>;
/** `held` is the due time of a firing that waits for the run before it. */
export const tickData = z.object({ trigger: z.string(), held: z.number().optional() });

export const webhookData = z.object({ body: z.string(), run: z.string().optional() });

export interface JobPlan extends JobAddress {
  name: string;
  data: z.infer<typeof frameData | typeof taskData | typeof eventData | typeof tickData>;
  /** Infinity is for ever. */
  delayMs: number;
  parent: JobPlan | null;
  /** Set for a job that takes turns with others. Without it, a queue is first come, first served. */
  priority?: Priority | undefined;
}

/** Any of this may be done twice. */
export interface JobQueue {
  /** Does nothing if the job exists. False if its parent does not. */
  add(job: JobPlan): Promise<boolean>;
  /** With its children. False while a worker has it. */
  remove(job: JobAddress): Promise<boolean>;
  /** Ends the job's delay, if it has one. */
  promote(job: JobAddress): Promise<void>;
  /** How many are due and wait for a worker, and how many workers have. */
  count(queue: string): Promise<{ waiting: number; active: number }>;
  /** All of a queue's jobs, those that have failed too. */
  list(queue: string): Promise<{ id: string; data: unknown }[]>;
}

/** A job that a worker has. It is removed when its processor returns, unless that has put it back. */
export interface ActiveJob extends JobAddress {
  readonly name: string;
  readonly data: unknown;
  readonly hasParent: boolean;
  /** How often it has been delivered, this time included. */
  readonly deliveries: number;
  readonly crashes: Crashes;
  /** The value of its lock, when that was taken by the wall clock, and how long it lasts unless it is renewed. */
  readonly lock: { token: string; takenAt: number; durationMs: number };
  /** False if the lock has been lost. */
  renewLock(): Promise<boolean>;
  saveData(data: object): Promise<void>;

  /** Puts it back, for any worker to take now. */
  release(): Promise<void>;
  postpone(ms: number): Promise<void>;
  /** The same, for a job that waits for something to change rather than for a time. */
  poll(ms: number): Promise<void>;
  /** Puts it back until its children have ended. False if it has none. */
  waitForChildren(): Promise<boolean>;
}
