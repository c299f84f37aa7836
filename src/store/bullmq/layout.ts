// What invoq assumes of how BullMQ stores a job, beyond its API. `test/store/layout.test.ts` holds BullMQ to it.
import type { JobAddress, Keys } from "../keys.js";

/** What the keys of one queue begin with. */
export function prefixOf(keys: Keys, queue: string): string {
  return `${keys.queues}:${queue}:`;
}

/** String: the token of whoever has the job. */
export function lockOf(keys: Keys, { queue, id }: JobAddress): string {
  return `${prefixOf(keys, queue)}${id}:lock`;
}

/** A scheduler's jobs are named `repeat:<scheduler>:<due time>`. */
export function dueTimeOf(id: string): number {
  return Number(id.split(":").at(-1));
}
