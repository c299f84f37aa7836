// Reads and writes schedules. Each write holds only if the schedule is still as it was read.
import { END_OF_TIME } from "../../engine/machine.js";
import type { Schedule as Timing } from "../../language/model.js";
import { isTrigger, nameOf, type Schedule, type ScheduleTerms } from "../../run/schedules.js";
import { Stored } from "../../store/codec.js";
import type { Commit, Guard, Page, RunStore, Write } from "../../store/run-store.js";
import { digest } from "../../util/digest.js";

/** A firing whose job has not come by then is left to the sweep. */
export const LATE_MS = 5000;

const schedules = new Stored<Schedule>();
let times: Promise<typeof import("../../language/schedule.js")> | undefined;

export interface Found {
  schedule: Schedule | null;
  unchanged: Guard;
}

/** It sets the store's clock. */
export async function readSchedule(store: RunStore, name: string): Promise<Found> {
  const key = store.keys.schedules;
  const [stored] = await Promise.all([store.field(key, name), store.now(), store.checkFormat()]);
  return {
    schedule: stored === null ? null : schedules.decode(store, stored),
    unchanged: { read: ["HGET", key, name], expected: stored },
  };
}

/** In the order of their ids. */
export async function listSchedules(store: RunStore, prefix: string, page: Page): Promise<Schedule[]> {
  await store.checkFormat();
  const ids = await store.startingWith(store.keys.scheduleIds, prefix, page);
  const stored = ids.length > 0 ? await store.fields(store.keys.schedules, ids.map(nameOf)) : [];
  return stored.flatMap((text) => (text === null ? [] : schedules.decode(store, text)));
}

/** One that holds a firing is looked at once more at once, since the run in its way may just have ended. */
export function storing(store: RunStore, schedule: Schedule, guards: Guard[], ...more: Write[]): Commit {
  const { keys } = store;
  const { id, isPaused, next, held } = schedule;
  const [name, lookAt] = [nameOf(id), held ?? next + LATE_MS];
  const writes: Write[] = [
    ["HSET", keys.schedules, name, schedules.encode(store, schedule)],
    ["ZADD", keys.scheduleIds, 0, id],
    isPaused ? ["ZREM", keys.firings, name] : ["ZADD", keys.firings, lookAt, name],
  ];
  if (isTrigger(id)) writes.push(["SADD", keys.triggers, name]);
  return { guards, writes: [...writes, ...more] };
}

/** Brings the job queue's scheduler in line with the record, after a change to when it fires. */
export async function setTimer(store: RunStore, name: string): Promise<void> {
  const { schedule } = await readSchedule(store, name);
  if (!schedule || schedule.isPaused) return store.jobs.unschedule(name);
  return store.jobs.schedule({ id: name, workflow: schedule.workflow, schedule: schedule.timing });
}

export function removing({ keys }: RunStore, id: string): Write[] {
  const name = nameOf(id);
  return [
    ["HDEL", keys.schedules, name],
    ["ZREM", keys.scheduleIds, id],
    ["ZREM", keys.firings, name],
    ["SREM", keys.triggers, name],
  ];
}

/** The parser of cron is loaded only where there is a schedule. */
export function loadTimes(): NonNullable<typeof times> {
  return (times ??= import("../../language/schedule.js"));
}

export async function nextTimeOf({ clock }: RunStore, timing: Timing): Promise<number> {
  const { nextFireTime } = await loadTimes();
  return Math.min(nextFireTime(timing, clock.now()), END_OF_TIME);
}

/** What the schedule becomes under these terms. If they are its own already, that is itself. */
export async function withTerms(store: RunStore, before: Schedule | null, terms: ScheduleTerms): Promise<Schedule> {
  const after = { isPaused: false, next: 0, ...before, ...terms };
  if (before && digest(before) === digest(after)) return before;
  if (before && digest(before.timing) === digest(terms.timing)) return after;
  return { ...after, next: await nextTimeOf(store, terms.timing) };
}
