// Deletes a run that has been closed for long enough, with everything that points to it.
import { z } from "zod";
import { unlessGone } from "../../errors.js";
import { approvals } from "../../run/approvals/approvals.js";
import type { RunContext } from "../../run/context.js";
import { itemIdsOf } from "../../run/for-each/for-each.js";
import { messages } from "../../run/inbox.js";
import { retryKeyOf } from "../../run/retry/carried-over.js";
import { effects } from "../../run/rollback/effects.js";
import { isClosed } from "../../run/run.js";
import type { Keys } from "../keys.js";
import { NOW, Script, type Command } from "../redis/scripts.js";
import { commit } from "../redis/store.js";
import type { RunStore } from "../run-store.js";
import { uniqueToken } from "../unique.js";
import { readHead, readWhole } from "./view.js";
import { runLists } from "./writes.js";

const BATCH = 100;
/** A caller that sends an id again a little later must not start a second run, however short the retention. */
const ID_TAKEN_FOR_MS = 86_400_000;

// It begins by removing, so that a full Redis takes it.
const assign = new Script(
  z.number(),
  `
  local closed = redis.call('ZPOPMIN', KEYS[1], ${BATCH})
  for at = 1, #closed, 2 do redis.call('ZADD', ARGV[1], closed[at + 1] + ARGV[2], closed[at]) end
  return #closed / 2`,
);

/** Gives a worker's retention to runs that were closed by a client, which knows none. True if there may be more. */
export async function assignRetention({ connection, keys }: RunStore, retentionMs: number): Promise<boolean> {
  return (await assign.run(connection, keys.closed, [keys.expiring, retentionMs])) === BATCH;
}

/** False if something about the run, or one of its items, is still open. */
export async function deleteRun(store: RunStore, runId: string): Promise<boolean> {
  const snapshot = await readWhole(store, runId);
  const ctx = await store.records.contextOf(snapshot);
  if (!isClosed(ctx.run)) return false;
  const fans = effects.range(ctx.cells, 0, ctx.run.counts.effects).filter(({ items }) => items);
  // A retry has taken the items over, and may yet have to undo them.
  const { retriedBy } = ctx.run;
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
    commands: erasures(store.keys, ctx),
  };
  return (await commit(store.connection, change)) === "committed";
}

function erasures(keys: Keys, { run, cells }: RunContext): Command[] {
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

// One worker's short retention must not take the notices of runs that others keep longer.
const trim = new Script(
  z.number(),
  `${NOW}
  local retentions, feed, longest = KEYS[1], ARGV[1], 0
  redis.call('ZREMRANGEBYSCORE', retentions, '-inf', now)
  redis.call('ZADD', retentions, now + ARGV[2], ARGV[2])
  for _, retention in ipairs(redis.call('ZRANGE', retentions, 0, -1)) do longest = math.max(longest, retention) end
  return redis.call('XTRIM', feed, 'MINID', math.max(0, now - longest))`,
);

/** Notices go when their runs would, whether or not every subscriber has had them. */
export async function trimFeed({ connection, keys }: RunStore, retentionMs: number): Promise<void> {
  await trim.run(connection, keys.retentions, [keys.feed, retentionMs]);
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
export async function deleteUnusedCatalogs({ connection, keys }: RunStore, retentionMs: number): Promise<void> {
  await dropCatalogs.run(connection, keys.replaced, [keys.runs(), keys.catalog(""), retentionMs]);
}
