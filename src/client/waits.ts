// Adds to what a run's record says that it waits for: what only the jobs, the limits and the pauses can tell.
import { callOfStep } from "../engine/invoke.js";
import { stepOf, type RunContext } from "../run/context.js";
import { waitingFor, type Waiting } from "../run/documents/waiting.js";
import { pausedBy, readPaused } from "../store/admin/pauses.js";
import { queuedTasks } from "../store/jobs/dispatch.js";
import { awaitsAdmission } from "../store/limits/admission.js";
import type { RunStore } from "../store/run-store.js";

export async function waitsOf(store: RunStore, ctx: RunContext): Promise<Waiting[]> {
  const { run } = ctx;
  const waits = waitingFor(ctx);
  if (run.endedAt === null) await readPaused(store);
  const paused = run.endedAt === null ? pausedBy(store, run) : undefined;
  if (paused !== undefined && run.status === "pending")
    return [{ kind: "paused", step: null, workflow: paused }, ...waits.filter(({ kind }) => kind === "time")];
  for (const task of await queuedTasks(store, run)) {
    const { step, queue } = task;
    const workflow = pausedBy(store, run, task);
    if (workflow !== undefined) waits.push({ kind: "paused", step, workflow });
    else if (await awaitsAdmission(store, run.id, task)) waits.push({ kind: "limit", step });
    else waits.push({ kind: "worker", step, queue, reason: null });
  }
  for (const task of run.tasks) {
    const at = task.kind === "fan" && stepOf(ctx, task);
    const workflow = at && [...at.frame.path, callOfStep(at).workflow].find((name) => store.paused.includes(name));
    if (workflow) waits.push({ kind: "paused", step: task.step, workflow });
  }
  return waits;
}
