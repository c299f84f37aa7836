// How much of everything a namespace holds. The cost grows only with the number of open undos.
import { effects } from "../../run/rollback/effects.js";
import { LISTED_STATUSES, type ListedStatus } from "../../run/run.js";
import { OWN_QUEUES, QUEUES, workQueuesOf } from "../../store/keys.js";
import type { RedisStore } from "../../store/redis/store.js";
import { allRows } from "../runs/lists.js";

const FRONT_OF_QUEUE = 100;
const JOB_STATES = ["waiting", "active", "delayed"] as const;

/** Each is a list of what was counted, and how many there are. */
export interface Statistics {
  jobs: [{ queue: string; state: string }, number][];
  oldestWaitingMs: [{ queue: string }, number][];
  runs: [{ status: ListedStatus }, number][];
  rollbacks: [{ status: string }, number][];
  pendingApprovals: number;
}

/** `queues` are the names that handlers and agents use. */
export async function readStatistics(store: RedisStore, queues: string[]): Promise<Statistics> {
  const work = workQueuesOf(queues);
  const [jobs, oldestWaitingMs, runs, rollbacks, pendingApprovals] = await Promise.all([
    Promise.all([...OWN_QUEUES, ...work].map((queue) => countJobs(store, queue))),

    Promise.all([QUEUES.runs, ...work].map((queue) => oldestWait(store, queue))),
    Promise.all(LISTED_STATUSES.map((status) => countRuns(store, status))),
    countRollbacks(store),
    sizeOf(store, store.keys.approvals("pending")),
  ]);
  return { jobs: jobs.flat(), oldestWaitingMs, runs, rollbacks, pendingApprovals };
}

function sizeOf({ connection }: RedisStore, index: string): Promise<number> {
  return connection.use((redis) => redis.zcard(index));
}

async function countJobs(store: RedisStore, queue: string): Promise<Statistics["jobs"]> {
  const counts = await store.jobs.use(queue, (jobs) => jobs.getJobCounts(...JOB_STATES, "prioritized"));
  counts.waiting = (counts.waiting ?? 0) + (counts.prioritized ?? 0);
  return JOB_STATES.map((state) => [{ queue, state }, counts[state] ?? 0]);
}

async function oldestWait(store: RedisStore, queue: string): Promise<Statistics["oldestWaitingMs"][number]> {
  // Other flows, and runs that are in their time slice, go ahead of the job that has waited longest.
  const front = await store.jobs.use(queue, (jobs) =>
    jobs.getJobs(["waiting", "prioritized"], 0, FRONT_OF_QUEUE - 1, true),
  );
  // A run's job sleeps and wakes, so only the age of a new one says anything of a backlog.
  const due = front.filter(({ attemptsStarted }) => queue !== QUEUES.runs || attemptsStarted === 0);
  // BullMQ stamps a job by the wall clock of whoever added it.
  return [{ queue }, Math.max(0, ...due.map(({ timestamp, opts }) => Date.now() - timestamp - (opts.delay ?? 0)))];
}

async function countRuns(store: RedisStore, status: ListedStatus): Promise<Statistics["runs"][number]> {
  const size = (items: boolean): Promise<number> => sizeOf(store, store.keys.runs({ status, items }));
  const [runs, items] = await Promise.all([size(false), size(true)]);
  return [{ status }, runs + items];
}

async function countRollbacks(store: RedisStore): Promise<Statistics["rollbacks"]> {
  const counts = new Map(["pending", "held", "failed"].map((status) => [status, 0]));
  // The index does not tell them apart.
  for await (const [, { rollback }] of allRows(store, effects, store.keys.rollbacks)) {
    const count = counts.get(rollback?.status ?? "");
    if (rollback && count !== undefined) counts.set(rollback.status, count + 1);
  }
  return [...counts].map(([status, count]) => [{ status }, count]);
}
