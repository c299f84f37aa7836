// The waits that no event has reached yet, each filed under what it waits for.
import { upgradeWaitGroup } from "../../migrations/values.js";
import { Stored } from "../../store/codec.js";
import { z } from "zod";
import { groupOf, matchOf, type WaitGroup } from "../../run/events/waits.js";
import type { EventTask, Run, Task } from "../../run/run.js";
import type { Keys } from "../../store/keys.js";
import type { RunStore, Write } from "../../store/run-store.js";
import type { JsonObject } from "../../util/json.js";
import { scan } from "../runs/lists.js";

export interface WaitingTask {
  runId: string;
  task: number;
}

/** They are members of a set, and so pass no codec. */
const groups = new Stored<Omit<WaitGroup, "type">>(upgradeWaitGroup);
const waitingTask = z.tuple([z.string(), z.coerce.number()]).transform(([runId, task]) => ({ runId, task }));

/** Every way in which this type has been waited for. */
export async function groupsFor(store: RunStore, type: string): Promise<WaitGroup[]> {
  const stored = await store.members(store.keys.waitGroups(type));
  return stored.map((json) => ({ type, ...groups.parse(json) }));
}

/** The group's waits that the event's values match, oldest first. */
export async function* waitsFor(store: RunStore, group: WaitGroup, event: JsonObject): AsyncGenerator<WaitingTask> {
  for await (const member of scan(store, store.keys.waits(matchOf(group, event))))
    yield waitingTask.parse(member.split(" "));
}

export function waitIndexes(keys: Keys, run: Run, before: Task[], now: number): Write[] {
  const only = (these: Task[], not: Task[]): EventTask[] =>
    these.filter((task) => task.kind === "event").filter((task) => !not.some(({ id }) => id === task.id));
  return [
    ...only(before, run.tasks).map(({ id, match }): Write => ["ZREM", keys.waits(match), `${run.id} ${id}`]),
    ...only(run.tasks, before).flatMap((task): Write[] => {
      const { type, ...group } = groupOf(run, task);
      return [
        ["ZADD", keys.waits(task.match), now, `${run.id} ${task.id}`],
        ["SADD", keys.waitGroups(type), JSON.stringify(group)],
      ];
    }),
  ];
}
