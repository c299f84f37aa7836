// The events of the last 24 hours, and who has taken each. A sender stores its event and then looks for waits; a wait
// is stored and then looks for events. So whichever comes second finds the other.
import { z } from "zod";
import { Table } from "../../engine/cells.js";
import { consumerOf, matchOf, type Delivery, type WaitGroup } from "../../run/events/waits.js";
import { Coalescer } from "../../util/timing.js";
import type { Keys } from "../keys.js";
import { NOW, Script, text } from "../redis/scripts.js";
import type { Along } from "../redis/store.js";
import type { RunStore } from "../run-store.js";

export const KEPT_FOR_MS = 24 * 3_600_000;
/** Of one type. Those that a run has taken do not count. */
export const MOST_UNDELIVERED = 1_000_000;
const PAGE = 100;

export interface KeptEvent extends Delivery {
  type: string;
  /** Its id in the stream of its type. */
  entry: string;
}

const deliveries = new Table<Delivery>("event");

// The token tells a job that is delivered again from another sending of the same id.
const keep = new Script(
  text,
  `${NOW}
local seen, stream, undelivered, token = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local earlier = redis.call('GET', seen)
if earlier then
  local by, entry = string.match(earlier, '^(%S+) (.+)$')
  return by == token and entry
end
local entry = redis.call('XADD', stream, 'MINID', now - ${KEPT_FOR_MS}, '*', 'event', ARGV[4])
redis.call('ZADD', undelivered, now, entry)
redis.call('ZREMRANGEBYSCORE', undelivered, '-inf', now - ${KEPT_FOR_MS})
for _, key in ipairs({ stream, undelivered }) do redis.call('PEXPIRE', key, ${KEPT_FOR_MS}) end
redis.call('SET', seen, token .. ' ' .. entry, 'PX', ${KEPT_FOR_MS})
return entry`,
);

/** Null when an event with this id has been sent before. */
export async function keepEvent(
  { connection, keys }: RunStore,
  id: string,
  type: string,
  token: string,
  delivery: Delivery,
): Promise<KeptEvent | null> {
  const args = [keys.events(type), keys.undelivered(type), token, JSON.stringify(delivery)];
  const entry = await keep.run(connection, keys.eventId(type, id), args);
  return entry === null ? null : { ...delivery, type, entry };
}

export async function isKept({ connection, keys }: RunStore, { type, entry }: KeptEvent): Promise<boolean> {
  return (await connection.use((redis) => redis.xrange(keys.events(type), entry, entry))).length > 0;
}

/** Whether another event of this type can be kept. A repeat needs no room. */
export async function hasRoomFor({ connection, keys, clock }: RunStore, type: string, id: string): Promise<boolean> {
  const [undelivered, isRepeat] = await connection.use((redis) =>
    Promise.all([
      redis.zcount(keys.undelivered(type), clock.now() - KEPT_FOR_MS, "+inf"),
      redis.exists(keys.eventId(type, id)),
    ]),
  );
  return undelivered < MOST_UNDELIVERED || isRepeat === 1;
}

/** For the commit that gives the event to a run. Each workflow can make it once. */
export function taking(keys: Keys, { type, entry }: KeptEvent, consumer: string, runId: string): Along {
  const takers = keys.takers(type, entry);
  return {
    guards: [{ command: ["HEXISTS", takers, consumer], expected: "0" }],
    commands: [
      ["HSET", takers, consumer, runId],
      ["PEXPIRE", takers, KEPT_FOR_MS],
      ["ZREM", keys.undelivered(type), entry],
    ],
  };
}

/** The runs whose waits have taken it. */
export function takersOf({ connection, keys }: RunStore, { type, entry }: KeptEvent): Promise<string[]> {
  return connection.use((redis) => redis.hvals(keys.takers(type, entry)));
}

/** For an event that has reached a run other than by a wait. @param forget Nothing that comes later has a use for it. */
export async function markDelivered({ connection, keys }: RunStore, kept: KeptEvent, forget: boolean): Promise<void> {
  const { type, entry } = kept;
  await connection.use((redis) =>
    Promise.all([redis.zrem(keys.undelivered(type), entry), forget && redis.xdel(keys.events(type), entry)]),
  );
}

// Like a consumer group, each group of waits has its own position in the stream. So a wait of a new kind finds the
// events from before it was known, and no event is read twice for one group.
const unindexed = new Script(
  z.array(z.tuple([z.string(), z.tuple([z.string(), z.string()])])),
  `${NOW}
local position = redis.call('GET', ARGV[1])
return redis.call('XRANGE', KEYS[1], position and '(' .. position or now - ${KEPT_FOR_MS}, '+', 'COUNT', ${PAGE})`,
);

// The score is the entry's id as one number. A slower indexer may set the position back, which only repeats work.
const addToIndex = new Script(
  z.null(),
  `
for at = 1, #ARGV, 2 do
  local index, ms, sequence = ARGV[at], string.match(ARGV[at + 1], '(%d+)-(%d+)')
  redis.call('ZADD', index, ms * 1000 + math.min(sequence, 999), ARGV[at + 1])
  redis.call('ZREMRANGEBYSCORE', index, '-inf', (ms - ${KEPT_FOR_MS}) * 1000)
  redis.call('PEXPIRE', index, ${KEPT_FOR_MS})
end
redis.call('SET', KEYS[1], ARGV[#ARGV], 'PX', ${KEPT_FOR_MS})`,
);

const indexers = new WeakMap<RunStore, Coalescer>();

/** Files each event that is new to the group under the values that the group correlates on. */
export function indexEvents(store: RunStore, group: WaitGroup): Promise<void> {
  const { connection, keys } = store;
  const position = keys.indexed(group);
  const coalescer = indexers.get(store) ?? new Coalescer();
  indexers.set(store, coalescer);
  return coalescer.run(position, async () => {
    for (let more = true; more;) {
      const page = await unindexed.run(connection, keys.events(group.type), [position]);
      const filed = page.flatMap(([entry, [, json]]) => [
        keys.matching(matchOf(group, deliveries.decode(json).event)),
        entry,
      ]);
      if (filed.length > 0) await addToIndex.run(connection, position, filed);
      more = page.length === PAGE;
    }
  });
}

// What has expired, or what the workflow has taken, leaves the index as it is met.
const nextMatching = new Script(
  z.tuple([z.string(), z.string()]).nullable(),
  `${NOW}
local index, stream, takers, consumer, after = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local rank = (redis.call('ZRANK', index, after) or -1) + 1
while true do
  local entry = redis.call('ZRANGE', index, rank, rank)[1]
  if not entry then return false end
  local event = redis.call('XRANGE', stream, entry, entry)[1]
  local expired = not event or now - string.match(entry, '%d+') > ${KEPT_FOR_MS}
  if not expired and redis.call('HEXISTS', takers .. entry, consumer) == 0 then return { entry, event[2][2] } end
  redis.call('ZREM', index, entry)
end`,
);

/** The events filed under `match` that the group's workflow has not taken, oldest first. */
export async function* keptEvents(store: RunStore, group: WaitGroup, match: string): AsyncGenerator<KeptEvent> {
  const { connection, keys } = store;
  const { type } = group;
  await indexEvents(store, group);
  const args = [keys.events(type), keys.takers(type, ""), consumerOf(group)];
  for (let entry = ""; ;) {
    const next = await nextMatching.run(connection, keys.matching(match), [...args, entry]);
    if (!next) return;
    entry = next[0];
    yield { ...deliveries.decode(next[1]), type, entry };
  }
}
