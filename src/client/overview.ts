// Whether all is well in a namespace, and a cheap way to tell that something in it has changed.
import { queuesOf } from "../run/catalog.js";
import { LISTED_STATUSES } from "../run/run.js";
import { currentCatalog } from "../store/admin/catalogs.js";
import { listWorkers, type WorkerInfo } from "../store/admin/presence.js";
import { hashOf, QUEUES } from "../store/keys.js";
import type { Finding, RunStore } from "../store/run-store.js";
import { reasonOf } from "../store/runs/indexes.js";
import { searchRuns } from "../store/runs/search.js";
import { groupBy } from "../util/arrays.js";
import { examine } from "./doctor.js";

export interface Overview {
  /** Those of `doctor` that are not `ok`. */
  findings: Finding[];
  workers: Pick<WorkerInfo, "worker_id" | "host" | "queues" | "active" | "concurrency">[];
  queues: { queue: string; waiting: number; active: number }[];
  /** Of the last day's failed runs that have not been retried, or of the newest thousand of them. */
  failures: { workflow: string; reason: string | null; count: number }[];
  /** How many of each are open. Alerts of one cause count once. */
  open: { approvals: number; rollbacks: number; inbox: number };
}

export interface Pulse {
  /** Differs after a run has changed its status, and after a decision, an alert or a pause. */
  version: string;
  workers: number;
}

const DAY_MS = 86_400_000;
const FAILURES_READ = 1000;

export async function overviewOf(store: RunStore): Promise<Overview> {
  const [findings, { alive }, { catalog }, open] = await Promise.all([
    examine(store),
    listWorkers(store),
    currentCatalog(store),
    openIn(store),
  ]);
  const names = [QUEUES.runs, ...queuesOf(catalog).flatMap((queue) => [QUEUES.steps(queue), QUEUES.rollbacks(queue)])];
  return {
    findings: findings.filter(({ severity }) => severity !== "ok"),
    workers: alive.map(({ worker_id, host, queues, active, concurrency }) => ({
      worker_id,
      host,
      queues,
      active,
      concurrency,
    })),
    queues: await Promise.all(names.map(async (queue) => ({ queue, ...(await store.jobs.count(queue)) }))),
    failures: await failuresIn(store),
    open,
  };
}

async function openIn(store: RunStore): Promise<Overview["open"]> {
  const { keys } = store;
  const [approvals, rollbacks, inbox] = await Promise.all([
    store.count(keys.approvals("pending")),
    store.count(keys.rollbacks),
    store.count(keys.inbox("open")),
  ]);
  return { approvals, rollbacks, inbox };
}

async function failuresIn(store: RunStore): Promise<Overview["failures"]> {
  const failed = [];
  for await (const run of searchRuns(store, { status: "failed", min: store.clock.now() - DAY_MS, items: false }))
    if (failed.push({ workflow: run.engine.workflow, reason: reasonOf(run) }) === FAILURES_READ) break;
  const groups = [...groupBy(failed, (cause) => JSON.stringify(cause)).values()];
  return groups
    .flatMap(([cause, ...others]) => (cause ? { ...cause, count: others.length + 1 } : []))
    .sort((a, b) => b.count - a.count);
}

export async function pulseOf(store: RunStore): Promise<Pulse> {
  const { keys } = store;
  const indexes = LISTED_STATUSES.flatMap((status) => [false, true].map((items) => keys.runs({ status, items })));
  const [{ alive }, ...facts] = await Promise.all([
    listWorkers(store),
    openIn(store),
    ...indexes.map((key) => store.count(key)),
    ...[keys.feed, keys.audit].map((key) => store.lastEntryId(key)),
  ]);
  return { version: hashOf(JSON.stringify(facts)), workers: alive.length };
}
