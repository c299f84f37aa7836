// Events that no wait has taken yet, and the waits that no event has reached yet. A sender stores its event and then
// looks for waits; a wait is stored and then looks for events. So whichever comes second finds the other.
import { z } from "zod";
import { Table } from "../engine/cells.js";
import type { EventTask, Task } from "../host/run.js";
import { matchOf, type Delivery } from "../host/waits.js";
import type { JsonObject } from "../language/json.js";
import type { Along } from "./commit.js";
import type { Keys } from "./keys.js";
import { Script, text, type Command } from "./scripts.js";
import type { Store } from "./store.js";

const KEPT_PER_TYPE = 1000;
export const KEPT_FOR_MS = 24 * 3_600_000;
const PAGE = 50;

export interface KeptEvent extends Delivery {
  type: string;
  /** Its place in the stream of its type. */
  entry: string;
}

export interface WaitingTask {
  runId: string;
  task: number;
}

const deliveries = new Table<Delivery>("event");
const keyLists = new Table<string[]>("keys");

// The token tells a job that is delivered again from another sending of the same id.
const keep = new Script(
  text,
  `
local seen, stream, token = KEYS[1], ARGV[1], ARGV[2]
local earlier = redis.call('GET', seen)
if earlier then
  local by, entry = string.match(earlier, '^(%S+) (.+)$')
  return by == token and entry
end
local entry = redis.call('XADD', stream, 'MAXLEN', ${KEPT_PER_TYPE}, '*', 'event', ARGV[3])
redis.call('PEXPIRE', stream, ${KEPT_FOR_MS})
redis.call('SET', seen, token .. ' ' .. entry, 'PX', ${KEPT_FOR_MS})
return entry`,
);

/** Null when an event with this id has been sent before. */
export async function keepEvent(
  { connection, keys }: Store,
  id: string,
  type: string,
  token: string,
  delivery: Delivery,
): Promise<KeptEvent | null> {
  const entry = await keep.run(connection, keys.eventId(type, id), [
    keys.events(type),
    token,
    JSON.stringify(delivery),
  ]);
  return entry === null ? null : { ...delivery, type, entry };
}

/** Oldest first. */
export async function* keptEvents({ connection, keys, clock }: Store, type: string): AsyncGenerator<KeptEvent> {
  for (let from = String(clock.now() - KEPT_FOR_MS); ;) {
    const page = await connection.use((redis) => redis.xrange(keys.events(type), from, "+", "COUNT", PAGE));
    for (const [entry, [, json = ""]] of page) {
      yield { ...deliveries.decode(json), type, entry };
      from = `(${entry}`;
    }
    if (page.length < PAGE) return;
  }
}

/** Deleting the event is the condition of the commit that takes it, so only one can. */
export function consuming(keys: Keys, { type, entry }: KeptEvent): Along {
  return { guards: [{ command: ["XDEL", keys.events(type), entry], expected: "1" }], commands: [] };
}

const waitingTask = z.tuple([z.string(), z.coerce.number()]).transform(([runId, task]) => ({ runId, task }));

/** The waits for this type that the event's values match. It takes one look-up for each way of correlating the type. */
export async function* waitsFor(
  { connection, keys }: Store,
  type: string,
  event: JsonObject,
): AsyncGenerator<WaitingTask> {
  for (const correlation of await connection.use((redis) => redis.smembers(keys.correlations(type)))) {
    const key = keys.waits(matchOf(type, keyLists.decode(correlation), event));
    for (let from = 0; ; from += PAGE) {
      const page = await connection.use((redis) => redis.zrange(key, from, String(from + PAGE - 1)));
      for (const member of page) yield waitingTask.parse(member.split(" "));
      if (page.length < PAGE) break;
    }
  }
}

export function waitIndexes(keys: Keys, runId: string, before: Task[], after: Task[], now: number): Command[] {
  const only = (these: Task[], not: Task[]): EventTask[] =>
    these.filter((task) => task.kind === "event").filter((task) => !not.some(({ id }) => id === task.id));
  return [
    ...only(before, after).map(({ id, match }): Command => ["ZREM", keys.waits(match), `${runId} ${id}`]),
    ...only(after, before).flatMap((task): Command[] => [
      ["ZADD", keys.waits(task.match), now, `${runId} ${task.id}`],
      ["SADD", keys.correlations(task.eventType), JSON.stringify(task.keys)],
    ]),
  ];
}
