// Schedule triggers. They follow the current catalog, whichever this worker has.
import { unlessGone } from "../../errors.js";
import type { Trigger } from "../../language/model.js";
import { currentCatalog } from "../../operations/admin/catalogs.js";
import { enqueue } from "../../operations/runs/enqueue.js";
import { runsInProgress } from "../../operations/runs/lists.js";
import { Refused, update } from "../../operations/runs/update.js";
import type { CatalogVersion } from "../../run/catalog.js";
import { tellOfSkippedFiring } from "../../run/skipped-firings.js";
import { invocationBy } from "../../run/triggers.js";
import { tickData, type ActiveJob, type Scheduled } from "../../store/job-queue.js";
import { QUEUES } from "../../store/keys.js";
import type { RunStore } from "../../store/run-store.js";
import { digest } from "../../util/digest.js";
import type { WorkerContext } from "../context.js";

const BUFFER_CHECK_MS = 500;

type ScheduleTrigger = Extract<Trigger, { kind: "schedule" }> & Scheduled;

/** The id stands for when a workflow fires, so editing anything else leaves its scheduler alone. */
function schedulesOf({ catalog }: CatalogVersion): ScheduleTrigger[] {
  return catalog.workflows.flatMap(({ name, triggers }) =>
    triggers
      .filter((trigger) => trigger.kind === "schedule")
      .map((trigger) => ({
        ...trigger,
        workflow: name,
        id: `trigger-${digest([name, trigger.schedule]).slice(0, 16)}`,
      })),
  );
}

export async function syncTriggers(store: RunStore): Promise<void> {
  await store.jobs.schedule(schedulesOf(await currentCatalog(store)));
}

export async function processTick({ store, resources: { log } }: WorkerContext, job: ActiveJob): Promise<void> {
  const { trigger: id, held } = tickData.parse(job.data);
  const trigger = schedulesOf(await currentCatalog(store)).find((known) => known.id === id);
  if (!trigger) return syncTriggers(store);
  const due = held ?? job.dueAt;
  if (due > store.clock.now()) return job.postpone(due - store.clock.now());

  const { workflow, overlap } = trigger;
  const skip = async (): Promise<void> => {
    log.info({ workflow }, "skipped a scheduled run, since the last one is still in progress");
    for (const runId of await runsInProgress(store, id)) await unlessGone(update(store, runId, tellOfSkippedFiring));
  };
  const heldJob = { queue: QUEUES.triggers, id: `${id}-held` };
  // One firing is held at most, and it goes first.
  if (overlap === "buffer_one" && held === undefined && (await store.jobs.has(heldJob))) return skip();
  const invocation = {
    ...invocationBy(workflow, trigger, `${id}:${new Date(due).toISOString()}`),
    requestedBy: "the schedule",
    trigger: id,
  };
  try {
    await enqueue(store, invocation, { alone: overlap !== "allow_all" });
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    const later = { ...heldJob, name: workflow, delayMs: BUFFER_CHECK_MS, parent: null };
    if (overlap === "skip") await skip();
    else if (held !== undefined) await job.postpone(BUFFER_CHECK_MS);
    else await store.jobs.add({ ...later, data: { trigger: id, held: due } });
  }
}
