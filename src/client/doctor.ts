// Looks for whatever would keep runs from ending, and says how to fix it. It changes nothing.
import { DEFAULT_QUEUE, queuesOf, type CatalogVersion } from "../run/catalog.js";
import { isQueued, type Run } from "../run/run.js";
import { currentCatalog } from "../store/admin/catalogs.js";
import { pausedBy, readPaused } from "../store/admin/pauses.js";
import { listWorkers, type WorkerInfo } from "../store/admin/presence.js";
import { ok } from "../store/redis/server-facts.js";
import type { Finding, RunStore } from "../store/run-store.js";
import { listRuns } from "../store/runs/lists.js";
import { Rollbacks } from "./rollbacks.js";
import { LONGEST_PAGE } from "./shapes.js";

const SAMPLE = 100;
const STILL_FOR_MS = 3_600_000;

export async function examine(store: RunStore): Promise<Finding[]> {
  const [redis, { alive }, catalogVersion] = await Promise.all([
    store.check(),
    listWorkers(store),
    currentCatalog(store),
  ]);
  const served = new Set(alive.flatMap(({ queues }) => queues));
  const pauses = (await readPaused(store)).map((name) =>
    problem("workflows", "warning", `'${name}' is paused`, `Run "invoq workflows resume ${name}".`),
  );
  const later = await Promise.all([stuckRuns(store, served), openRollbacks(store)]);
  return [...redis, ...fleetFindings(catalogVersion, alive, served), ...pauses, ...later.flat()];
}

function problem(check: string, severity: Finding["severity"], message: string, fix: string): Finding {
  return { check, severity, message, fix };
}

function fleetFindings({ version, catalog }: CatalogVersion, alive: WorkerInfo[], served: Set<string>): Finding[] {
  if (alive.length === 0)
    return [problem("workers", "error", "no worker is running", 'Start one with "invoq worker".')];
  const findings = queuesOf(catalog)
    .filter((queue) => !served.has(queue))
    .map((queue) => problem("queues", "error", `no worker takes the queue '${queue}'`, startWorkerOn(queue)));
  if (!alive.some(({ catalog_version }) => catalog_version === version)) {
    const fix = 'Deploy workers that have it, or make theirs current with "invoq publish".';
    findings.push(problem("catalog", "warning", `no worker has the current catalog, ${version ?? ""}`, fix));
  }
  for (const { worker_id, concurrency, stalled = [], suspects = [] } of alive) {
    for (const runId of suspects) {
      const message = `${worker_id} takes no other work until it has tried a step of ${runId}, which was running in several crashes`;
      findings.push(problem("crashes", "warning", message, `Wait, add a worker, or run "invoq runs cancel ${runId}".`));
    }
    for (const { queue, capability, slots, seconds } of stalled) {
      const message = `'${capability}' holds ${slots} of the ${concurrency} slots of ${worker_id} on '${queue}', and none has come free for ${seconds} s`;
      const fix = "See whether what it calls hangs. Give it a timeout or a concurrency of its own, or add workers.";
      findings.push(problem("slots", "warning", message, fix));
    }
  }
  return [ok("workers", `${alive.length} running, on ${[...served].join(", ")}`), ...findings];
}

function startWorkerOn(queue: string): string {
  return `Start a worker that can run it: "invoq worker${queue === DEFAULT_QUEUE ? "" : ` --queues ${queue}`}".`;
}

/** Looks at the oldest runs that are on their way, which is where stuck ones end up. */
async function stuckRuns(store: RunStore, served: Set<string>): Promise<Finding[]> {
  const { keys, clock } = store;
  const oldest = (["pending", "running", "waiting", "compensating"] as const).flatMap((status) =>
    [false, true].map((items) => listRuns(store, { key: keys.runs({ status, items }) }, { limit: SAMPLE })),
  );
  const unpaused = (await Promise.all(oldest)).flat().filter((run) => pausedBy(store, run) === undefined);
  const findings = unpaused.flatMap((run) => whyStuck(run, served, clock.now()) ?? []);
  return findings.length === 0 ? [ok("runs", "none is stuck")] : findings.slice(0, 20);
}

function whyStuck(run: Run, served: Set<string>, now: number): Finding | null {
  const stuck = (severity: Finding["severity"], why: string, fix: string): Finding =>
    problem("runs", severity, `${run.id} (${run.engine.workflow}) ${why}`, fix);
  if (run.status === "pending" && served.size === 0 && run.notBefore <= now) {
    return stuck("error", "waits for a worker to start it", startWorkerOn(DEFAULT_QUEUE));
  }
  for (const task of run.tasks) {
    if (!isQueued(task)) continue;
    const why = served.has(task.queue) ? task.unserved : `no worker takes the queue '${task.queue}'`;
    if (why) return stuck("error", `is stuck at '${task.step}': ${why}`, startWorkerOn(task.queue));
  }
  if (now - Math.max(run.engine.now, run.notBefore) < STILL_FOR_MS) return null;
  const slot = run.tasks.find(({ kind }) => kind === "place");
  if (slot) {
    const fix = `A run that is parked, or whose undo has failed, keeps its slot. See "invoq approvals list" and "invoq rollbacks list".`;
    return stuck("warning", `has waited over an hour for a slot of '${slot.step}'`, fix);
  }
  const fix = `See "invoq runs show ${run.id}". Add workers, or give the step a timeout.`;
  return run.status === "waiting" ? null : stuck("warning", "has not moved for over an hour", fix);
}

async function openRollbacks(store: RunStore): Promise<Finding[]> {
  const open = await new Rollbacks(store).list({ limit: LONGEST_PAGE });
  const waiting = open.filter(({ rollback_status }) => rollback_status !== "pending");
  if (waiting.length === 0) return [ok("rollbacks", "none waits for a person")];
  return waiting.slice(0, 20).map(({ rollback_id: id, rollback_status: status, step }) => ({
    check: "rollbacks",
    severity: status === "failed" ? "error" : "warning",
    message: `the rollback of '${step}' ${status === "failed" ? "has failed" : "is held"}`,
    fix: `Run "invoq rollbacks retry ${id}", or "invoq rollbacks resolve ${id} --note TEXT".`,
  }));
}
