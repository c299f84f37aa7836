// The waits that no event has reached yet, each filed under what it waits for.
import { z } from "zod";
import { groupOf, matchOf, type WaitGroup } from "../../run/events/waits.js";
import type { EventTask, Run, Task } from "../../run/run.js";
import type { JsonObject } from "../../util/json.js";
import type { Keys } from "../keys.js";
import type { Command } from "../redis/scripts.js";
import type { RunStore } from "../run-store.js";

const PAGE = 50;

export interface WaitingTask {
  runId: string;
  task: number;
}

const names = z.array(z.string());
// Format 1 stored the keys alone.
const storedGroup = z.union([
  z.object({ keys: names, path: names }),
  names.transform((keys) => ({ keys, path: null })),
]);
const waitingTask = z.tuple([z.string(), z.coerce.number()]).transform(([runId, task]) => ({ runId, task }));

/** Every way in which this type has been waited for. */
export async function groupsFor({ connection, keys }: RunStore, type: string): Promise<WaitGroup[]> {
  const stored = await connection.use((redis) => redis.smembers(keys.waitGroups(type)));
  return stored.map((json) => ({ type, ...storedGroup.parse(JSON.parse(json)) }));
}

/** The group's waits that the event's values match, oldest first. */
export async function* waitsFor(
  { connection, keys }: RunStore,
  group: WaitGroup,
  event: JsonObject,
): AsyncGenerator<WaitingTask> {
  const key = keys.waits(matchOf(group, event));
  const seen = new Set<string>();
  // By score, since a rank shifts whenever an earlier wait ends.
  for (let from = "-inf", size = PAGE; ; size *= 2) {
    const page = await connection.use((redis) =>
      redis.zrangebyscore(key, from, "+inf", "WITHSCORES", "LIMIT", 0, size),
    );
    for (const member of page.filter((member, at) => at % 2 === 0 && !seen.has(member))) {
      seen.add(member);
      yield waitingTask.parse(member.split(" "));
    }
    if (page.length < 2 * size) return;
    from = page.at(-1) ?? from;
  }
}

export function waitIndexes(keys: Keys, run: Run, before: Task[], now: number): Command[] {
  const only = (these: Task[], not: Task[]): EventTask[] =>
    these.filter((task) => task.kind === "event").filter((task) => !not.some(({ id }) => id === task.id));
  return [
    ...only(before, run.tasks).map(({ id, match }): Command => ["ZREM", keys.waits(match), `${run.id} ${id}`]),
    ...only(run.tasks, before).flatMap((task): Command[] => {
      const { type, ...group } = groupOf(run, task);
      return [
        ["ZADD", keys.waits(task.match), now, `${run.id} ${task.id}`],
        ["SADD", keys.waitGroups(type), JSON.stringify(group)],
      ];
    }),
  ];
}
