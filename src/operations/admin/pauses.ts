// A paused workflow's jobs are put back with a long delay, which resuming it ends. No record changes.
import { workflowsOf, type Run } from "../../run/run.js";
import type { Task } from "../../run/tasks/task.js";
import type { ActiveJob } from "../../store/job-queue.js";
import { addressOf, parseAddress } from "../../store/keys.js";
import type { Guard, RunStore, Write } from "../../store/run-store.js";
import { chunks } from "../../util/arrays.js";
import { allOn } from "../runs/lists.js";
import { recording } from "./audit.js";

/** For a job that `resume` has missed, because a worker or the caller died half way. */
const LOOK_AGAIN_MS = 600_000;

export async function readPaused(store: RunStore): Promise<string[]> {
  store.setPaused(await store.get(store.keys.paused));
  return store.paused;
}

/** Keeps `store.paused` up to date. */
export async function followPauses(store: RunStore, onError: (error: unknown) => void): Promise<void> {
  await store.listen(store.keys.paused, (message) =>
    message === null ? void readPaused(store).catch(onError) : store.setPaused(message),
  );
}

/** The paused workflow that holds back the task, or without one the run's start. Undoing goes on. */
export function pausedBy({ paused }: RunStore, run: Run, task?: Task): string | undefined {
  if (paused.length === 0 || (task && (task.kind !== "work" || task.duty === "restore"))) return undefined;
  const nested = task?.frames.map(({ workflow }) => workflow) ?? [];
  return [...workflowsOf(run), ...nested].find((name) => paused.includes(name));
}

/** Safe to do twice. */
export async function setPaused(store: RunStore, workflow: string, isPaused: boolean, by: string): Promise<void> {
  const { keys } = store;
  const was = await store.get(keys.paused);
  store.setPaused(was);
  if (store.paused.includes(workflow) !== isPaused) {
    const others = store.paused.filter((name) => name !== workflow);
    const is = JSON.stringify(isPaused ? [...others, workflow] : others);
    const audit = recording(store, isPaused ? "workflow.paused" : "workflow.resumed", { workflow, by });
    const writes: Write[] = [["SET", keys.paused, is], ["PUBLISH", keys.paused, is], ...audit];
    await store.commit({ guards: [{ read: ["GET", keys.paused], expected: was }], writes });
    return setPaused(store, workflow, isPaused, by);
  }
  if (isPaused) return;
  for (const addresses of chunks(await allOn(store, keys.pausedJobs(workflow)), 100)) {
    await Promise.all(addresses.map((address) => store.jobs.promote(parseAddress(address))));
    // Unless it has been paused again, and they are back.
    const guards: Guard[] = [{ read: ["GET", keys.paused], expected: was }];
    await store.commit({ guards, writes: [["ZREM", keys.pausedJobs(workflow), ...addresses]] });
  }
}

/** Puts the job back until the workflow is resumed. */
export async function waitOutPause(store: RunStore, job: ActiveJob, workflow: string): Promise<void> {
  const key = store.keys.pausedJobs(workflow);
  const isListed = (await store.score(key, addressOf(job))) !== null;
  if (!isListed) await store.commit({ writes: [["ZADD", key, store.clock.now(), addressOf(job)]] });
  await job.poll(LOOK_AGAIN_MS);
  // It may have been resumed before the job had its delay.
  if ((await readPaused(store)).includes(workflow)) return;
  await store.commit({ writes: [["ZREM", key, addressOf(job)]] });
  await store.jobs.promote(job);
}
