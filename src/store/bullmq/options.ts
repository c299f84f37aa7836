import type { JobsOptions } from "bullmq";
import { onFailureOf, RETRY_AFTER_MS, type JobPlan } from "../job-queue.js";

/** BullMQ's due times lose precision far ahead, so a longer wait ends early and is postponed again. */
export const LONGEST_DELAY_MS = 365 * 86_400_000;

// A job that is kept after it ends would swallow its own id: adding it again could then hang its parent.
export const ENDINGS = {
  remove: { removeOnComplete: true, removeOnFail: true },
  retry: {
    removeOnComplete: true,
    attempts: Number.MAX_SAFE_INTEGER,
    backoff: { type: "fixed", delay: RETRY_AFTER_MS },
  },
  keep: { removeOnComplete: true, removeOnFail: { age: 7 * 86_400, count: 1000 } },
} satisfies Record<string, JobsOptions>;

/** About how many each queue's stream of events keeps. */
export const MOST_EVENTS = 1000;

/** That of a step whose run is in its time slice. */
export function isAtFront({ data, priority }: JobPlan): boolean {
  return "since" in data && priority === undefined;
}

export function optionsOf({ id, delayMs, data, throttle }: JobPlan): JobsOptions {
  return {
    jobId: id,
    delay: Math.min(delayMs, LONGEST_DELAY_MS),
    deduplication: throttle && { id: throttle.key, ttl: throttle.ms },
    ...ENDINGS[onFailureOf({ data })],
  };
}
