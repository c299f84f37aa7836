import type { Queue, RepeatOptions } from "bullmq";
import type { Schedule } from "../../language/model.js";
import type { Scheduled } from "../job-queue.js";
import { ENDINGS } from "./options.js";

const EVERY = "@every ";
/** A scheduler whose next job is this late, and does not exist, has had it removed. */
const LOST_AFTER_MS = 30_000;

function repeatOf(schedule: Schedule): RepeatOptions {
  return "everyMs" in schedule
    ? { pattern: `${EVERY}${schedule.everyMs}` }
    : { pattern: schedule.cron, tz: schedule.timezone };
}

/**
 * BullMQ's own `every` counts from when it was set up, and its cron fires twice in an hour that the clocks repeat.
 * So every schedule is stored as a pattern, and this says when it fires.
 */
export async function repeatStrategy(after: number, { pattern = "", tz = "UTC" }: RepeatOptions): Promise<number> {
  const { nextFireTime } = await import("../../language/schedule.js");
  return nextFireTime(
    pattern.startsWith(EVERY) ? { everyMs: Number(pattern.slice(EVERY.length)) } : { cron: pattern, timezone: tz },
    after,
  );
}

/** Leaves alone those that exist: setting one up again would drop a firing that is overdue. */
export async function syncSchedulers(queue: Queue, wanted: Scheduled[], now: number): Promise<void> {
  const alive = new Set<string>();
  for (const { key, next = 0 } of await queue.getJobSchedulers()) {
    const lost = next < now - LOST_AFTER_MS && !(await queue.getJob(`repeat:${key}:${next}`));
    if (!wanted.some(({ id }) => id === key)) await queue.removeJobScheduler(key);
    else if (!lost) alive.add(key);
  }
  for (const { id, workflow, schedule } of wanted.filter(({ id }) => !alive.has(id))) {
    await queue.upsertJobScheduler(id, repeatOf(schedule), {
      name: workflow,
      data: { trigger: id },
      opts: ENDINGS.retry,
    });
  }
}
