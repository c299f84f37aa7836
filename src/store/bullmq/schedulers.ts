import type { RepeatOptions } from "bullmq";
import type { Schedule } from "../../language/model.js";
import { QUEUES, type JobAddress } from "../keys.js";
import type { RedisStore } from "../redis/store.js";
import { EVERY, PERSISTENT_JOB } from "./queue.js";

export interface Scheduled {
  id: string;
  workflow: string;
  schedule: Schedule;
}

/** A scheduler whose next job is this late, and does not exist, has had it removed. */
const LOST_AFTER_MS = 30_000;

function repeatOf(schedule: Schedule): RepeatOptions {
  return "everyMs" in schedule
    ? { pattern: `${EVERY}${schedule.everyMs}` }
    : { pattern: schedule.cron, tz: schedule.timezone };
}

/** A scheduler's jobs are named `repeat:<scheduler>:<due time>`. */
export function dueTimeOf({ id }: JobAddress): number {
  return Number(id.split(":").at(-1));
}

/** Leaves alone those that exist: setting one up again would drop a firing that is overdue. */
export function syncSchedulers({ jobs, clock }: RedisStore, wanted: Scheduled[]): Promise<void> {
  return jobs.use(QUEUES.triggers, async (queue) => {
    const alive = new Set<string>();
    for (const { key, next = 0 } of await queue.getJobSchedulers()) {
      const lost = next < clock.now() - LOST_AFTER_MS && !(await queue.getJob(`repeat:${key}:${next}`));
      if (!wanted.some(({ id }) => id === key)) await queue.removeJobScheduler(key);
      else if (!lost) alive.add(key);
    }
    for (const { id, workflow, schedule } of wanted.filter(({ id }) => !alive.has(id))) {
      await queue.upsertJobScheduler(id, repeatOf(schedule), {
        name: workflow,
        data: { trigger: id },
        opts: PERSISTENT_JOB,
      });
    }
  });
}
