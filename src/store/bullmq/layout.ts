// What invoq assumes of how BullMQ stores a job, beyond its API. `test/store/layout.test.ts` holds BullMQ to it.
import type { JobPlan } from "../job-queue.js";
import type { JobAddress, Keys } from "../keys.js";
import type { Write } from "../run-store.js";

const FRONT = JSON.stringify({ lifo: true, removeOnComplete: true, removeOnFail: true, rdof: true, attempts: 0 });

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

/** What `add` would store for a child that goes to the front of its queue. In a commit it saves a fifth of a step's time. */
export function writesOf(
  keys: Keys,
  { queue, id, name, data, parent }: JobPlan,
  now: number,
): (Write | ["END_UNLESS", string])[] {
  const own = prefixOf(keys, queue);
  const above = { id: parent?.id, queueKey: `${keys.queues}:${parent?.queue ?? ""}`, rdof: true };
  const parentKey = `${above.queueKey}:${above.id ?? ""}`;
  const family = ["parentKey", parentKey, "parent", JSON.stringify(above)];
  const options = ["opts", FRONT, "timestamp", now, "delay", 0, "priority", 0];
  return [
    // Somebody may have removed it by hand. The sweep then adds both.
    ["END_UNLESS", parentKey],
    ["HSET", own + id, "name", name, "data", JSON.stringify(data), ...options, ...family],
    ["XADD", `${own}events`, "*", "event", "added", "jobId", id, "name", name],
    ["SADD", `${parentKey}:dependencies`, own + id],
    ["RPUSH", `${own}wait`, id],
    ["ZADD", `${own}marker`, 0, 0],
  ];
}
