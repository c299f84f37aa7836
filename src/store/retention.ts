// Deletes a run that has been closed for long enough, with everything that points to it.
import { z } from "zod";
import { unlessGone } from "../errors.js";
import { approvals } from "../host/approvals.js";
import { effects } from "../host/effects.js";
import { itemIdsOf } from "../host/fans.js";
import type { Host } from "../host/host.js";
import { messages } from "../host/inbox.js";
import { retryKeyOf } from "../host/inheritance.js";
import { isClosed } from "../host/run.js";
import { commit } from "./commit.js";
import type { Keys } from "./keys.js";
import { NOW, Script, type Command } from "./scripts.js";
import { readHead, readWhole } from "./snapshot.js";
import type { Store } from "./store.js";
import { uniqueToken } from "./unique.js";
import { runLists } from "./writes.js";

const BATCH = 100;
/** A caller that sends an id again a little later must not start a second run, however short the retention. */
const ID_TAKEN_FOR_MS = 86_400_000;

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
export async function assignRetention({ connection, keys }: Store, retentionMs: number): Promise<boolean> {
  return (await assign.run(connection, keys.retentions, [retentionMs, keys.closed, keys.expiring])) === BATCH;
}

/** False if something about the run, or one of its items, is still open. */
export async function deleteRun(store: Store, runId: string): Promise<boolean> {
  const snapshot = await readWhole(store, runId);
  const host = await store.records.hostOf(snapshot);
  if (!isClosed(host.run)) return false;
  const fans = effects.range(host.cells, 0, host.run.counts.effects).filter(({ items }) => items);
  // A retry has taken the items over, and may yet have to undo them.
  const { retriedBy } = host.run;
  if (retriedBy && fans.length > 0 && (await readHead(store, retriedBy))) return false;
  const items = fans.filter(({ items }) => items?.run === runId).flatMap(itemIdsOf);
  let kept = false;
  for (let from = 0; from < items.length; from += BATCH) {
    const deleted = await Promise.all(items.slice(from, from + BATCH).map((id) => unlessGone(deleteRun(store, id))));
    kept ||= deleted.includes(false);
  }
  if (kept) return false;
  const change = {
    key: store.keys.run(runId),
    from: snapshot.rev,
    to: uniqueToken(),
    guards: [],
    commands: erasures(store.keys, host),
  };
  return (await commit(store.connection, change)) === "committed";
}

function erasures(keys: Keys, { run, cells }: Host): Command[] {
  const indexes = [
    keys.ids,
    keys.closed,
    keys.expiring,
    keys.open,
    keys.due,
    ...runLists(keys, run),
    ...runLists(keys, run, run.status),
  ];
  const commands = indexes.map((index): Command => ["ZREM", index, run.id]);
  for (const { approval_id: id, role } of approvals.range(cells, 0, run.counts.approvals)) {
    commands.push(["ZREM", keys.approvals("all"), id], ["ZREM", keys.approvals("all", role ?? undefined), id]);
  }
  for (const { id } of messages.range(cells, 0, run.counts.messages)) {
    commands.push(["ZREM", keys.inbox("all"), id], ["ZREM", keys.inbox("open"), id]);
  }
  // A retry's id goes with the run that was retried, which could otherwise be retried again.
  if (run.retriedBy) commands.push(["DEL", keys.dedupe(retryKeyOf(run.id))]);
  // A time in the past deletes it.
  const takenUntil = Math.max(run.dedupeUntil ?? 0, (run.endedAt ?? 0) + ID_TAKEN_FOR_MS);
  if (run.key !== null && !run.retryOf) commands.push(["PEXPIREAT", keys.dedupe(run.key), takenUntil]);
  return [...commands, ["UNLINK", keys.run(run.id), keys.trace(run.id)]];
}

const trim = new Script(
  z.number(),
  `${LONGEST_RETENTION}
  return redis.call('XTRIM', ARGV[2], 'MINID', math.max(0, now - longest))`,
);

/** Notices go when their runs would, whether or not every subscriber has had them. */
export async function trimFeed({ connection, keys }: Store, retentionMs: number): Promise<void> {
  await trim.run(connection, keys.retentions, [retentionMs, keys.feed]);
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
export async function deleteUnusedCatalogs({ connection, keys }: Store, retentionMs: number): Promise<void> {
  await dropCatalogs.run(connection, keys.replaced, [keys.runs(), keys.catalog(""), retentionMs]);
}
