// The BullMQ workers and maintenance of one invoq worker, and how they stop.
import { hostname } from "node:os";
import { resolve } from "node:path";
import { Worker as Consumer } from "bullmq";
import { unlessGone } from "../errors.js";
import { exportRun } from "../operations/runs/artifacts.js";
import type { Notice } from "../run/documents/notices.js";
import { LOCK_MARGIN_MS } from "../store/bullmq/locks.js";
import { bullProcessor, repeatStrategy } from "../store/bullmq/queue.js";
import type { ActiveJob } from "../store/job-queue.js";
import { QUEUES } from "../store/keys.js";
import type { RedisStore } from "../store/redis/store.js";
import type { Subscriber } from "../store/run-store.js";
import { within } from "../util/timing.js";
import type { Processor, WorkerContext } from "./context.js";
import { Scheduler } from "./fairness.js";
import { LockKeeper } from "./lock-keeper.js";
import { Presence } from "./maintenance/presence.js";
import { startMaintenance } from "./maintenance/sweeps.js";
import { PROCESSORS } from "./processors/index.js";
import { processTick } from "./processors/schedule.js";
import type { Settings } from "./settings.js";
import { monitorEventLoop } from "./stopwatch.js";
import { processTask } from "./task-runner.js";
import { labelsOfJob } from "./telemetry/log-labels.js";
import { feedWebhook, processWebhook } from "./webhooks/webhooks.js";

/** What a closing worker keeps back from its grace period, to release its steps. */
const RELEASE_MS = 500;
/** A step without effects loses nothing but time when it starts over elsewhere, so it does not hold up a deploy. */
const REPEATABLE_GRACE_MS = 5000;
/** For jobs that run no user code. */
const BOOKKEEPING_CONCURRENCY = 50;

type Consumed = [queue: string, process: (job: ActiveJob) => Promise<void>, concurrency: number];

function queuesOf(worker: WorkerContext<RedisStore>, scheduler: Scheduler): Consumed[] {
  const own = new Map<string, Processor<RedisStore>>(PROCESSORS).set(QUEUES.triggers, processTick);
  const consumed = [...new Set([...own.keys(), ...worker.slots.keys()])].map((queue): Consumed => {
    const process = own.get(queue) ?? processTask;
    const slots = worker.slots.get(queue);
    if (!slots) return [queue, worker.withBackoff(process), BOOKKEEPING_CONCURRENCY];
    return [queue, worker.withBackoff(scheduler.scheduling(process, slots)), slots.size];
  });
  // A webhook's job has its own backoff, and throws when it gives up.
  const webhooks: Consumed = [QUEUES.webhooks, (job) => processWebhook(worker, job), BOOKKEEPING_CONCURRENCY];
  return worker.resources.webhooks.length > 0 ? [...consumed, webhooks] : consumed;
}

/** Resolves, with the way to stop, once work is being taken. */
export async function startConsuming(
  worker: WorkerContext<RedisStore>,
  settings: Settings,
  barsInfo: boolean,
): Promise<(graceMs: number) => Promise<void>> {
  const { store } = worker;
  const { lockDuration, artifacts } = settings;
  const presence = new Presence(worker, settings);
  await presence.beat();
  const subscriptions = [
    ...worker.resources.webhooks.map((hook) => feedWebhook(worker, hook)),
    ...(artifacts === undefined ? [] : [exportTo(worker, artifacts)]),
  ];
  const [blockedMs, stopMonitoring] = monitorEventLoop();
  worker.blockedMs = blockedMs;
  const locks = new LockKeeper(worker, lockDuration);
  const scheduler = new Scheduler(worker, settings.concurrency);
  const consumers = queuesOf(worker, scheduler).map(([queue, process, concurrency]) =>
    new Consumer(queue, bullProcessor(locks.keeping(process), store.connection, lockDuration), {
      connection: store.connection.redis,
      prefix: store.keys.queues,
      concurrency,
      lockDuration: lockDuration + LOCK_MARGIN_MS,
      skipLockRenewal: true,
      skipStalledCheck: true,
      runRetryDelay: 500,
      // Only where it must: without the version, BullMQ rounds its waits for delayed jobs up to whole seconds.
      skipVersionCheck: barsInfo,
      settings: { repeatStrategy },
    })
      .on("error", (error) => isAboutStrayChild(error) || worker.warn(error))
      .on("failed", (job, error) => isAboutStrayChild(error) || worker.warnAbout(labelsOfJob(job), error)),
  );
  const stopKeeping = locks.start(consumers);
  const stopMaintenance = startMaintenance(worker, { presence, scheduler }, settings.retention);
  const working = consumers.filter(({ name }) => worker.slots.has(name));
  worker.quarantine.setPaused = (paused) => {
    if (worker.phase !== "stopping")
      for (const consumer of working) void (paused ? consumer.pause(true) : consumer.resume());
  };
  await Promise.all(consumers.map((consumer) => consumer.waitUntilReady()));

  return async (grace) => {
    // A consumer that is paused already would not wait for its jobs.
    if (worker.quarantine.isOn) worker.quarantine.setPaused(false);
    worker.phase = "stopping";
    for (const slots of worker.slots.values()) slots.dismissWaiters();
    stopMaintenance();
    presence.leave().catch(worker.warn);
    await drain(worker, consumers, grace);
    worker.closed = true;
    stopKeeping();
    stopMonitoring();
    const closing = [...consumers.map((consumer) => consumer.close(true)), ...subscriptions.map((one) => one.close())];
    await within(100, Promise.allSettled(closing));
  };
}

/** BullMQ's own graceful close has no time limit, and hangs if Redis is down. */
async function drain(worker: WorkerContext, consumers: Consumer[], graceMs: number): Promise<void> {
  const idle = Promise.allSettled(consumers.map((consumer) => consumer.pause()));
  const patience = Math.max(graceMs - RELEASE_MS, graceMs / 2);
  if (await within(Math.min(patience, REPEATABLE_GRACE_MS), idle)) return;
  worker.drain("harmless");
  const left = patience - REPEATABLE_GRACE_MS;
  // Without Redis, BullMQ never pauses, even in a worker that has no active job.
  if (await within(worker.leases.size > 0 ? left : Math.min(left, REPEATABLE_GRACE_MS), idle)) return;
  worker.drain("all");
  await within(RELEASE_MS - 100, idle);
}

/** Workers on one machine that write to one folder share the work. */
function exportTo({ store, warn }: WorkerContext, folder: string): Subscriber {
  const write = ({ run_id }: Notice): Promise<unknown> => unlessGone(exportRun(store, run_id, folder));
  return store.subscribe(`artifacts ${hostname()} ${resolve(folder)}`, write, warn);
}

/** The sweep has added a step's job again just as its run ended. Both jobs find that out at their next delivery. */
function isAboutStrayChild({ message }: Error): boolean {
  return message.includes("has pending dependencies");
}
