// The parts of retention that are about no one run. Each begins by removing, so that a full Redis takes it.
import { z } from "zod";
import { NOW, Script } from "./scripts.js";
import { STAMP_KEPT_MS } from "./stamps.js";
import type { RedisStore } from "./store.js";

const BATCH = 100;

// What belongs to no one worker is kept for the longest retention of all. It begins by removing, so that a full Redis
// takes it.
const LONGEST_RETENTION = `${NOW}
  local retentions, own, longest = KEYS[1], ARGV[1], 0
  redis.call('ZREMRANGEBYSCORE', retentions, '-inf', now)
  redis.call('ZADD', retentions, now + own, own)
  for _, retention in ipairs(redis.call('ZRANGE', retentions, 0, -1)) do longest = math.max(longest, retention) end`;

const assign = new Script(
  z.number(),
  `${LONGEST_RETENTION}
  local closed = redis.call('ZPOPMIN', ARGV[2], ${BATCH})
  for at = 1, #closed, 2 do redis.call('ZADD', ARGV[3], closed[at + 1] + longest, closed[at]) end
  return #closed / 2`,
);

/** Gives a retention to runs that were closed by a client, which knows none. True if there may be more. */
export async function assignRetention({ connection, keys }: RedisStore, retentionMs: number): Promise<boolean> {
  return (await connection.run(assign, keys.retentions, [retentionMs, keys.closed, keys.expiring])) === BATCH;
}

const trim = new Script(
  z.number(),
  `${LONGEST_RETENTION}
  return redis.call('XTRIM', ARGV[2], 'MINID', math.max(0, now - longest))`,
);

/** Notices go when their runs would, whether or not every subscriber has had them. */
export async function trimFeed({ connection, keys }: RedisStore, retentionMs: number): Promise<void> {
  await connection.run(trim, keys.retentions, [retentionMs, keys.feed]);
}

// A run starts on the version that is current, so none that was made after a version was replaced can be on it.
const dropCatalogs = new Script(
  z.number(),
  `${NOW}
  local replaced, runs, prefix = KEYS[1], ARGV[1], ARGV[2]
  local oldest = redis.call('ZRANGE', runs, 0, 0, 'WITHSCORES')[2] or now
  local unused = redis.call('ZRANGEBYSCORE', replaced, '-inf', oldest - ARGV[3], 'LIMIT', 0, ${BATCH})
  for _, version in ipairs(unused) do
    redis.call('UNLINK', prefix .. version)
    redis.call('ZREM', replaced, version)
  end
  return #unused`,
);

/** Their names stay, so that an old worker which restarts is still known to be old. */
export async function deleteUnusedCatalogs({ connection, keys }: RedisStore, retentionMs: number): Promise<void> {
  await connection.run(dropCatalogs, keys.replaced, [keys.runs(), keys.catalog(""), retentionMs]);
}

export async function trimStamps(store: RedisStore): Promise<void> {
  await store.commit({ writes: [["ZREMRANGEBYSCORE", store.keys.commits, "-inf", store.clock.now() - STAMP_KEPT_MS]] });
}
