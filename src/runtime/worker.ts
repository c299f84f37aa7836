import { hostname } from "node:os";
import { resolve } from "node:path";

import { Worker as QueueWorker, type Job } from "bullmq";
import { pino, type Logger } from "pino";
import { z } from "zod";
import { exportRun } from "../artifacts.js";
import { InvoqError } from "../errors.js";
import { DEFAULT_QUEUE } from "../host/catalog.js";
import type { Notice } from "../host/documents.js";
import { formatInOneLine } from "../language/diagnostic.js";
import { duration, parse, positiveDuration, queueName, type Duration } from "../options.js";
import { versionOf } from "../store/catalogs.js";
import { Subscription } from "../store/feed.js";
import { QUEUES } from "../store/job-shape.js";
import { repeatStrategy } from "../store/schedulers.js";
import { Store, type StoreOptions } from "../store/store.js";
import { within } from "../timing.js";
import { processEvent } from "./event-jobs.js";

import { Presence } from "./presence.js";
import { readProject, requireValid, type ProjectOptions } from "./project.js";
import { processRun } from "./run-jobs.js";
import { Station } from "./station.js";
import { choresOf, keepDoing } from "./sweeps.js";
import { processTick, syncTriggers } from "./triggers.js";
import { processWait } from "./wait-jobs.js";
import { processWork } from "./work-jobs.js";

export interface WorkerOptions extends StoreOptions, ProjectOptions {
  /** How many steps run at once, on each queue. Rollbacks have as many places again. Default: 50. */
  concurrency?: number | undefined;
  /** Default: `["default"]`. */
  queues?: string[] | undefined;
  /** How long a silent worker keeps its steps. Default: `15s`. */
  lockDuration?: Duration | undefined;
  /** How long `close` waits for running steps. Default: `30s`. */
  grace?: Duration | undefined;
  /** How many members of a parallel group run at once. Default: all. With 1 they run in list order. */
  maxParallel?: number | undefined;
  /** A folder in which to keep `.agent/` up to date, for every run in the namespace. */
  artifacts?: string | undefined;
  /** Default: JSON lines on stderr, at the level in `LOG_LEVEL`. */
  logger?: Logger | undefined;
}

export interface Worker {
  /** The version of the catalog that this worker read. */
  readonly version: string;
  /** Takes no more work, waits for running effects and calls up to the grace period, and hands back the rest. */
  close(): Promise<void>;
}

const settingsSchema = z.object({
  concurrency: z.int().min(1).default(50),
  queues: z.array(queueName).min(1).default([DEFAULT_QUEUE]),
  lockDuration: positiveDuration.refine((ms) => ms >= 200, "must be at least 200ms").default(15_000),
  grace: duration.default(30_000),
  maxParallel: z.int().min(1).nullable().default(null),
  artifacts: z.string().min(1).optional(),
});
type Settings = z.output<typeof settingsSchema>;

/** What a closing worker keeps back from its grace period, to hand its steps over. */
const HANDOVER_MS = 500;
/** A step without effects loses nothing but time when it starts over elsewhere, so it does not hold up a deploy. */
const REPEATABLE_GRACE_MS = 5000;
/** Jobs that run no user code take an instant, so they need no more places than this, and no fewer. */
const BOOKKEEPING_CONCURRENCY = 50;

export async function createWorker(options: WorkerOptions = {}): Promise<Worker> {
  const settings = parse(settingsSchema, options);
  const project = await readProject(options, settings.queues);
  requireValid(project);
  const log = options.logger ?? pino({ level: process.env.LOG_LEVEL ?? "info" }, process.stderr);
  for (const diagnostic of project.diagnostics) log.warn(formatInOneLine(diagnostic));

  const { catalog, handlers, agents } = project;
  const store = new Store(options, "worker");
  const station = new Station({
    store,
    reconnect: () => new Store(options, "producer"),
    log,
    catalog,
    handlers,
    agents,
    maxParallel: settings.maxParallel,
  });
  store.warn = station.warn;
  try {
    await store.connection.ready();
    await store.checkFormat();
    const current = await store.catalogs.publish(catalog);
    await syncTriggers(store);
    const version = versionOf(catalog);
    if (version !== current) {
      const advice = `new runs and approvers follow version ${current}; "invoq publish" makes this one current again`;
      log.warn(`this worker's catalog, ${version}, has been replaced since it was first published: ${advice}`);
    }
    await store.channels.listen(store.keys.abort, (jobId) => jobId !== null && station.abort(jobId, "cancelled"));
    const running = await startWorking(station, settings);
    log.info({ namespace: store.keys.namespace, queues: settings.queues, version, current }, "worker ready");
    let closing: Promise<void> | undefined;
    return { version, close: () => (closing ??= running.stop()) };
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function startWorking(station: Station, settings: Settings): Promise<{ stop: () => Promise<void> }> {
  const { store } = station;
  const { concurrency, queues, lockDuration, grace } = settings;
  const consume = (
    queue: string,
    process: (station: Station, job: Job) => Promise<void>,
    concurrency: number,
  ): QueueWorker =>
    new QueueWorker(queue, (job) => process(station, job).catch(forgetDeletedRun), {
      connection: store.connection.redis,
      prefix: store.keys.queues,
      concurrency,
      lockDuration,
      stalledInterval: Math.round(lockDuration / 4),
      // BullMQ would fail a job without running any of our code, so the record would never hear of it.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      runRetryDelay: 500,
      settings: { repeatStrategy },
    })
      .on("error", station.warn)
      .on("failed", (_, error) => station.warn(error))
      .on("lockRenewalFailed", (jobIds) => jobIds.forEach((jobId) => station.abort(jobId, "lock_lost")));

  const presence = new Presence(station, settings);
  await presence.beat();
  const consumers = [
    ...[QUEUES.runs, QUEUES.nested].map((queue) => consume(queue, processRun, BOOKKEEPING_CONCURRENCY)),
    ...[QUEUES.approvals, QUEUES.waits].map((queue) => consume(queue, processWait, BOOKKEEPING_CONCURRENCY)),
    consume(QUEUES.triggers, processTick, BOOKKEEPING_CONCURRENCY),
    // One at a time, which keeps the order in which they were sent.
    consume(QUEUES.events, processEvent, 1),
    ...queues
      .flatMap((queue) => [QUEUES.steps(queue), QUEUES.rollbacks(queue)])
      .map((queue) => consume(queue, processWork, concurrency)),
  ];
  const exporter = settings.artifacts === undefined ? null : exportTo(station, settings.artifacts);
  const sweeping = new AbortController();
  for (const chore of choresOf(station, presence)) void keepDoing(station, chore, sweeping.signal);
  await Promise.all(consumers.map((consumer) => consumer.waitUntilReady()));

  return {
    async stop() {
      sweeping.abort();
      // BullMQ's own graceful close has no time limit, and hangs if Redis is down.
      const idle = Promise.allSettled(consumers.map((consumer) => consumer.pause()));
      presence.leave().catch(station.warn);
      const patience = Math.max(grace - HANDOVER_MS, grace / 2);
      const done = await within(Math.min(patience, REPEATABLE_GRACE_MS), idle);
      if (!done) station.drain("unclaimed");
      if (!done && !(await within(patience - REPEATABLE_GRACE_MS, idle))) {
        station.drain("all");
        await within(HANDOVER_MS - 100, idle);
      }
      station.closed = true;
      await within(100, Promise.allSettled([...consumers.map((consumer) => consumer.close(true)), exporter?.close()]));
      await store.close();
    },
  };
}

/** Workers on one machine that write to one folder share the work. */
function exportTo({ store, warn }: Station, folder: string): Subscription {
  const write = ({ run_id }: Notice): Promise<unknown> => exportRun(store, run_id, folder).catch(forgetDeletedRun);
  return new Subscription(store, `artifacts ${hostname()} ${resolve(folder)}`, write, warn);
}

/** A job can outlive its run, and then has nothing to do. */
function forgetDeletedRun(error: unknown): void {
  if (!(error instanceof InvoqError && error.code === "not_found")) throw error;
}
