// The BullMQ workers and background chores of one invoq worker, and how they stop.
import { hostname } from "node:os";
import { resolve } from "node:path";
import { Worker as Consumer } from "bullmq";
import { unlessGone } from "../errors.js";
import type { Notice } from "../run/documents/run.js";
import { QUEUES } from "../store/jobs/plans.js";
import { Subscription } from "../store/redis/feed.js";
import { repeatStrategy } from "../store/redis/schedulers.js";
import { exportRun } from "../store/runs/artifacts.js";
import { within } from "../util/timing.js";
import type { WorkerContext } from "./context.js";
import { withBackoff, type Processor } from "./job-failures.js";
import { Presence } from "./maintenance/presence.js";
import { choresOf, keepDoing } from "./maintenance/sweeps.js";
import { processEvent } from "./processors/event.js";
import { processFan } from "./processors/for-each.js";
import { processRun } from "./processors/run.js";
import { processTick } from "./processors/schedule.js";
import { processWait } from "./processors/wait.js";
import type { Settings } from "./settings.js";
import { processWork } from "./task-runner.js";
import { labelsOfJob } from "./telemetry/log-labels.js";
import { feedWebhook, processWebhook } from "./webhooks/webhooks.js";

/** What a closing worker keeps back from its grace period, to hand its steps over. */
const HANDOVER_MS = 500;
/** A step without effects loses nothing but time when it starts over elsewhere, so it does not hold up a deploy. */
const REPEATABLE_GRACE_MS = 5000;
/** For jobs that run no user code. */
const BOOKKEEPING_CONCURRENCY = 50;

function queuesOf({ equipment }: WorkerContext, { queues, concurrency }: Settings): [string, Processor, number?][] {
  const work = queues.flatMap((queue) => [QUEUES.steps(queue), QUEUES.rollbacks(queue)]);
  const own: [string, Processor, number?][] = [
    // A run's own job runs the inline steps that it begins with.
    [QUEUES.runs, processRun, concurrency],
    [QUEUES.nested, processRun],
    [QUEUES.fans, processFan],
    [QUEUES.approvals, processWait],
    [QUEUES.waits, processWait],
    [QUEUES.triggers, processTick],
    [QUEUES.events, processEvent],
    ...work.map((queue): [string, Processor, number] => [queue, processWork, concurrency]),
  ];
  // A webhook's job has its own backoff, and throws when it gives up.
  const webhooks: [string, Processor][] = equipment.webhooks.length > 0 ? [[QUEUES.webhooks, processWebhook]] : [];
  return [
    ...own.map(([queue, process, concurrency]): (typeof own)[number] => [queue, withBackoff(process), concurrency]),
    ...webhooks,
  ];
}

/** Resolves, with the way to stop, once work is being taken. */
export async function startConsuming(
  worker: WorkerContext,
  settings: Settings,
  barsInfo: boolean,
): Promise<() => Promise<void>> {
  const { store } = worker;
  const { lockDuration, grace, artifacts } = settings;
  const presence = new Presence(worker, settings);
  await presence.beat();
  const subscriptions = [
    ...worker.equipment.webhooks.map((hook) => feedWebhook(worker, hook)),
    ...(artifacts === undefined ? [] : [exportTo(worker, artifacts)]),
  ];
  const consumers = queuesOf(worker, settings).map(([queue, process, concurrency = BOOKKEEPING_CONCURRENCY]) =>
    new Consumer(queue, (job) => process(worker, job), {
      connection: store.connection.redis,
      prefix: store.keys.queues,
      concurrency,
      lockDuration,
      stalledInterval: Math.round(lockDuration / 4),
      // BullMQ would fail a job without running any of our code, so the record would never hear of it.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      runRetryDelay: 500,
      // Only where it must: without the version, BullMQ rounds its waits for delayed jobs up to whole seconds.
      skipVersionCheck: barsInfo,
      settings: { repeatStrategy },
    })
      .on("error", (error) => isAboutStrayChild(error) || worker.warn(error))
      .on("failed", (job, error) => isAboutStrayChild(error) || worker.warnAbout(labelsOfJob(job), error))
      .on("lockRenewalFailed", (jobIds) => worker.abort("lock_lost", ({ jobId }) => jobIds.includes(jobId))),
  );
  const chores = new AbortController();
  for (const chore of choresOf(worker, presence, settings.retention)) void keepDoing(worker, chore, chores.signal);
  await Promise.all(consumers.map((consumer) => consumer.waitUntilReady()));

  return async () => {
    worker.phase = "stopping";
    chores.abort();
    presence.leave().catch(worker.warn);
    await drain(worker, consumers, grace);
    worker.closed = true;
    const closing = [...consumers.map((consumer) => consumer.close(true)), ...subscriptions.map((one) => one.close())];
    await within(100, Promise.allSettled(closing));
  };
}

/** BullMQ's own graceful close has no time limit, and hangs if Redis is down. */
async function drain(worker: WorkerContext, consumers: Consumer[], graceMs: number): Promise<void> {
  const idle = Promise.allSettled(consumers.map((consumer) => consumer.pause()));
  const patience = Math.max(graceMs - HANDOVER_MS, graceMs / 2);
  if (await within(Math.min(patience, REPEATABLE_GRACE_MS), idle)) return;
  worker.drain("unclaimed");
  const left = patience - REPEATABLE_GRACE_MS;
  // Without Redis, BullMQ never pauses, even in a worker that has nothing in hand.
  if (await within(worker.hands.size > 0 ? left : Math.min(left, REPEATABLE_GRACE_MS), idle)) return;
  worker.drain("all");
  await within(HANDOVER_MS - 100, idle);
}

/** Workers on one machine that write to one folder share the work. */
function exportTo({ store, warn }: WorkerContext, folder: string): Subscription {
  const write = ({ run_id }: Notice): Promise<unknown> => unlessGone(exportRun(store, run_id, folder));
  return new Subscription(store, `artifacts ${hostname()} ${resolve(folder)}`, write, warn);
}

/** The sweep has added a step's job again just as its run ended. Both jobs find that out at their next delivery. */
function isAboutStrayChild({ message }: Error): boolean {
  return message.includes("has pending dependencies");
}
