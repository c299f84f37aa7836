// A thread that renews its worker's locks while the worker itself does not: a handler blocks the event loop, or its
// connection hangs. It dies with its process, and stands still with it, so a lost worker is noticed as soon as ever.
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import type { Connection, RedisTarget } from "../store/redis/connection.js";
import type { LockTerms } from "../store/redis/locks.js";

export interface WatchdogData<Target = RedisTarget> {
  terms: LockTerms;
  consumers: string[];
  renewals: Int32Array;
  target: Target;
  intervalMs: number;
}

/** A handler that blocks for longer is taken never to return. */
const LONGEST_BLOCK_MS = 5 * 60_000;

// oxlint-disable-next-line typescript/no-unsafe-assignment -- made by lock-keeper.ts, in this process
const { terms, consumers, renewals, target, intervalMs }: WatchdogData = workerData;
let connection: Connection | undefined;

function disconnect(): void {
  connection?.close();
  connection = undefined;
}

/** Most workers never need this, so nothing is loaded before. */
async function renew(): Promise<boolean> {
  const [redis, locks] = await Promise.all([import("../store/redis/connection.js"), import("../store/redis/locks.js")]);
  try {
    await locks.renewAllOf((connection ??= new redis.Connection(target, "producer")), terms, consumers);
    return true;
  } catch {
    // A new connection gets through sooner than TCP would try again.
    disconnect();
    return false;
  }
}

for (let seen = 0, missed = 0, stoodInMs = 0; ;) {
  await sleep(intervalMs);
  const latest = Atomics.load(renewals, 0);
  if (latest !== seen) {
    [seen, missed, stoodInMs] = [latest, 0, 0];
    disconnect();
  } else if (++missed >= 2 && stoodInMs < LONGEST_BLOCK_MS && (await renew())) stoodInMs += intervalMs;
}
