// The sorted sets that say when something needs attention. Sweeping workers share them out between themselves.
import { z } from "zod";
import { NOW, Script } from "./redis/scripts.js";
import type { RunStore } from "./run-store.js";

// What is taken comes round again after the lease, unless its taker has dealt with it. A full Redis refuses a script
// only if its first write could take memory, so this one begins by removing: retention has to go on.
const take = new Script(
  z.array(z.string()),
  `${NOW}
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, ARGV[1])
for _, member in ipairs(due) do
  redis.call('ZREM', KEYS[1], member)
  redis.call('ZADD', KEYS[1], now + ARGV[2], member)
end
return due`,
);

export function takeDue(store: RunStore, key: string, limit: number, leaseMs: number): Promise<string[]> {
  return take.run(store.connection, key, [limit, leaseMs]);
}

/** Does nothing if a commit has taken the member out meanwhile. */
export async function postpone(store: RunStore, key: string, member: string, until: number): Promise<void> {
  await store.connection.use((redis) => redis.zadd(key, "XX", until, member));
}

export async function strike(store: RunStore, key: string, member: string): Promise<void> {
  await store.connection.use((redis) => redis.zrem(key, member));
}
