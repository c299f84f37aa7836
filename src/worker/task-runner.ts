// The job of a step, a call or an undo: check the record, claim, act, report.
import type { Job } from "bullmq";
import { refusal } from "../agents/agent.js";
import type { Offer, Executor } from "../executors/executor.js";
import type { RunContext } from "../run/context.js";
import type { Assignment } from "../run/tasks/assignments.js";
import { markUnserved, takeOver } from "../run/tasks/claims.js";
import type { Failed } from "../run/tasks/outcomes.js";
import { findTask } from "../run/tasks/tasks.js";
import { repair } from "../store/jobs/dispatch.js";
import { holderOf, taskData, type TaskData } from "../store/jobs/plans.js";
import { Refused } from "../store/runs/update.js";
import { uniqueToken } from "../store/unique.js";
import type { WorkerContext } from "./context.js";
import { JobDelivery } from "./lease.js";
import { handBack, putOff } from "./parking.js";
import { undoItems } from "./processors/for-each-undo.js";
import { consider, takeUp, takeUpFromMemory, type Taken } from "./taking-up.js";

/** A step that has been in this many crashes runs apart from others like it, so that only the culprit is in the next. */
const SUSPECT_AFTER = 3;
/** And one that has been in this many is not delivered again. */
const MAX_DELIVERIES = 5;
const TRY_AGAIN_MS = 1000;
/** Long enough for a deploy. Then the undo fails, since only a failed one can be resolved by a person. */
const MAX_UNSERVED_UNDO_DELIVERIES = 600;

const CRASHED: Failed = {
  kind: "failure",
  reason: "worker_crashed",
  message: `it was delivered ${MAX_DELIVERIES} times, and its worker was lost each time`,
  retry: false,
  acted: true,
};

export async function processWork(worker: WorkerContext, job: Job): Promise<void> {
  if (worker.draining) return handBack(job);
  const suspect = job.stalledCounter >= SUSPECT_AFTER;
  if (suspect && worker.hasSuspect) return putOff(job, TRY_AGAIN_MS);
  const data = taskData.parse(job.data);
  worker.hasSuspect ||= suspect;
  // Listening starts before the record is read, so that no cancellation falls between the two.
  const delivery = new JobDelivery(worker, job, data.run, data.task, data.since);
  try {
    await work(worker, job, delivery, data);
    await delivery.carryOn();
  } finally {
    delivery.end();
    if (suspect) worker.hasSuspect = false;
  }
}

async function work(worker: WorkerContext, job: Job, delivery: JobDelivery, data: TaskData): Promise<void> {
  const isFirst = job.attemptsStarted === 1;
  const taken = (isFirst && takeUpFromMemory(worker, data.run, data.task)) || (await takeUpInRedis(worker, job, data));
  if (!taken) {
    // An earlier delivery may have gone on to an inline step, and been lost in that.
    if (!isFirst) await repair(worker.store, data.run);
    return;
  }
  const offer = await clearToStart(worker, job, data, taken);
  if (offer && (await delivery.execute({ ...taken, offer })) === "unfinished") await handBack(job);
}

async function takeUpInRedis(worker: WorkerContext, job: Job, { run, task, reads }: TaskData): Promise<Taken | null> {
  const token = uniqueToken();
  const change = (ctx: RunContext): { lost: Assignment | null; taken: Taken | null } => {
    const lost = takeOver(ctx, task, token);
    const taken = consider(worker, ctx, task, token);
    if (taken && job.stalledCounter >= MAX_DELIVERIES) return { lost, taken: { ...taken, offer: CRASHED } };
    return { lost, taken: taken && takeUp(worker, ctx, taken) };
  };
  // After a pause or an outage it may be this delivery that is the lost one.
  const guards = [worker.store.jobs.whileHeldBy(holderOf(job))];
  try {
    const { lost, taken } = await worker.change(run, change, { reads, along: () => ({ guards }), forgets: true });
    if (lost) worker.noteTakeover(lost);
    return taken;
  } catch (error) {
    if (error instanceof Refused) return null;
    throw error;
  }
}

/** Puts the job off while something stands in its way. Null if its task has gone meanwhile. */
async function clearToStart(worker: WorkerContext, job: Job, data: TaskData, taken: Taken): Promise<Offer | null> {
  const { run, task } = data;
  const { assignment, offer } = taken;
  if (assignment.kind === "undo") {
    const early = assignment.notBefore - worker.store.clock.now();
    if (early > 0) return putOff(job, early);
    if (assignment.effect.items) return undoItems(worker, job, assignment.effect.items);
    if (offer.kind === "unserved" && job.attemptsStarted > MAX_UNSERVED_UNDO_DELIVERIES) {
      return refusal("refused", offer.why);
    }
  }
  if (offer.kind === "unserved") {
    await worker.change(run, (ctx) => markUnserved(ctx, task, offer.why));
    return putOff(job, TRY_AGAIN_MS);
  }
  if (taken.wasUnserved) await worker.change(run, (ctx) => markUnserved(ctx, task, null));
  return offer.kind === "ready" && offer.admit ? askToBeAdmitted(worker, job, data, offer, offer.admit) : offer;
}

async function askToBeAdmitted(
  worker: WorkerContext,
  job: Job,
  { run, task }: TaskData,
  offer: Executor,
  admit: NonNullable<Executor["admit"]>,
): Promise<Offer | null> {
  const admission = await worker.persist((store) => admit(store, holderOf(job)));
  if (typeof admission !== "number") return admission;
  if (admission === 0) return offer;
  if (await worker.change(run, (ctx) => findTask(ctx, task) !== undefined)) return putOff(job, admission);
  // A call that was cancelled while it joined the line would hold up those behind it.
  if (offer.withdraw) await worker.persist(offer.withdraw);
  return null;
}
