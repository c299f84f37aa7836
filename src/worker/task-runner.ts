// The job of a step, a call or an undo: check the record, claim, act, report.
import type { Job } from "bullmq";
import { refusal } from "../agents/agent.js";
import type { Offer, Performer } from "../executors/executor.js";
import type { Host } from "../run/context.js";
import type { Assignment } from "../run/tasks/assignments.js";
import { markUnserved, takeOver } from "../run/tasks/claims.js";
import type { Failed } from "../run/tasks/outcomes.js";
import { findTask } from "../run/tasks/tasks.js";
import { repair } from "../store/jobs/dispatch.js";
import { holderOf, taskData, type TaskData } from "../store/jobs/plans.js";
import { Refused } from "../store/runs/update.js";
import { uniqueToken } from "../store/unique.js";
import type { Station } from "./context.js";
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

export async function processWork(station: Station, job: Job): Promise<void> {
  if (station.draining) return handBack(job);
  const suspect = job.stalledCounter >= SUSPECT_AFTER;
  if (suspect && station.hasSuspect) return putOff(job, TRY_AGAIN_MS);
  const data = taskData.parse(job.data);
  station.hasSuspect ||= suspect;
  // Listening starts before the record is read, so that no cancellation falls between the two.
  const delivery = new JobDelivery(station, job, data.run, data.task, data.since);
  try {
    await work(station, job, delivery, data);
    await delivery.carryOn();
  } finally {
    delivery.end();
    if (suspect) station.hasSuspect = false;
  }
}

async function work(station: Station, job: Job, delivery: JobDelivery, data: TaskData): Promise<void> {
  const isFirst = job.attemptsStarted === 1;
  const taken =
    (isFirst && takeUpFromMemory(station, data.run, data.task)) || (await takeUpInRedis(station, job, data));
  if (!taken) {
    // An earlier delivery may have gone on to an inline step, and been lost in that.
    if (!isFirst) await repair(station.store, data.run);
    return;
  }
  const offer = await clearToStart(station, job, data, taken);
  if (offer && (await delivery.perform({ ...taken, offer })) === "unfinished") await handBack(job);
}

async function takeUpInRedis(station: Station, job: Job, { run, task, reads }: TaskData): Promise<Taken | null> {
  const token = uniqueToken();
  const change = (host: Host): { lost: Assignment | null; taken: Taken | null } => {
    const lost = takeOver(host, task, token);
    const taken = consider(station, host, task, token);
    if (taken && job.stalledCounter >= MAX_DELIVERIES) return { lost, taken: { ...taken, offer: CRASHED } };
    return { lost, taken: taken && takeUp(station, host, taken) };
  };
  // After a pause or an outage it may be this delivery that is the lost one.
  const guards = [station.store.jobs.whileHeldBy(holderOf(job))];
  try {
    const { lost, taken } = await station.change(run, change, { reads, along: () => ({ guards }), forgets: true });
    if (lost) station.noteTakeover(lost);
    return taken;
  } catch (error) {
    if (error instanceof Refused) return null;
    throw error;
  }
}

/** Puts the job off while something stands in its way. Null if its task has gone meanwhile. */
async function clearToStart(station: Station, job: Job, data: TaskData, taken: Taken): Promise<Offer | null> {
  const { run, task } = data;
  const { assignment, offer } = taken;
  if (assignment.kind === "undo") {
    const early = assignment.notBefore - station.store.clock.now();
    if (early > 0) return putOff(job, early);
    if (assignment.effect.items) return undoItems(station, job, assignment.effect.items);
    if (offer.kind === "unserved" && job.attemptsStarted > MAX_UNSERVED_UNDO_DELIVERIES) {
      return refusal("refused", offer.why);
    }
  }
  if (offer.kind === "unserved") {
    await station.change(run, (host) => markUnserved(host, task, offer.why));
    return putOff(job, TRY_AGAIN_MS);
  }
  if (taken.wasUnserved) await station.change(run, (host) => markUnserved(host, task, null));
  return offer.kind === "ready" && offer.admit ? askToBeAdmitted(station, job, data, offer, offer.admit) : offer;
}

async function askToBeAdmitted(
  station: Station,
  job: Job,
  { run, task }: TaskData,
  offer: Performer,
  admit: NonNullable<Performer["admit"]>,
): Promise<Offer | null> {
  const admission = await station.persist((store) => admit(store, holderOf(job)));
  if (typeof admission !== "number") return admission;
  if (admission === 0) return offer;
  if (await station.change(run, (host) => findTask(host, task) !== undefined)) return putOff(job, admission);
  // A call that was cancelled while it joined the line would hold up those behind it.
  if (offer.withdraw) await station.persist(offer.withdraw);
  return null;
}
