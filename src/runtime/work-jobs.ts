// The job of a step, a call or an undo: check the record, claim, act, report.
import { randomUUID } from "node:crypto";
import type { Job } from "bullmq";
import { refusal } from "../agents/agent.js";
import { assignmentOf, type Assignment } from "../host/assignments.js";
import { markUnserved, takeOver } from "../host/claims.js";
import type { Host } from "../host/host.js";
import type { Failure } from "../host/reports.js";
import { findTask } from "../host/tasks.js";
import { taskData } from "../store/job-shape.js";
import { offerForCall, offerForRollback } from "./agent-steps.js";
import { takeClaim } from "./claiming.js";
import { Execution } from "./execution.js";
import { undoItems } from "./fan-undo.js";
import { offerForCompensation, offerForMandate, offerForStep } from "./handler-steps.js";
import { handBack, putOff } from "./parking.js";
import type { Offer, Performer } from "./performer.js";
import { ancestryOf, type Ancestry } from "./spans.js";
import type { Station } from "./station.js";

/** A step that has been in this many crashes runs apart from others like it, so that only the culprit is in the next. */
const SUSPECT_AFTER = 3;
/** And one that has been in this many is not delivered again. */
const MAX_DELIVERIES = 5;
const TRY_AGAIN_MS = 1000;
/** Long enough for a deploy. Then the undo fails, since only a failed one can be resolved by a person. */
const MAX_UNSERVED_UNDO_DELIVERIES = 600;

const CRASHED: Failure = {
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
  station.hasSuspect ||= suspect;
  // Listening starts before the record is read, so that no cancellation falls between the two.
  const { controller, release } = station.track(job.id ?? "");
  try {
    await work(station, job, controller);
  } finally {
    release();
    if (suspect) station.hasSuspect = false;
  }
}

async function work(station: Station, job: Job, controller: AbortController): Promise<void> {
  const { run, task, reads } = taskData.parse(job.data);
  const { assignment, wasUnserved, ancestry } = await station.change(run, (host) => takeUp(host, task), { reads });
  for (const span of ancestry.opened) span.end();
  if (!assignment) return;
  const early = assignment.kind === "undo" ? assignment.notBefore - station.store.clock.now() : 0;
  if (early > 0) return putOff(job, early);

  const token = randomUUID();
  const execution = (effect: number | null): Execution =>
    new Execution(station, assignment, { task, token, effect }, controller);
  const items = assignment.kind === "undo" && assignment.effect.items;
  if (items) return execution(null).report(await undoItems(station, job, items));

  const offer = job.stalledCounter >= MAX_DELIVERIES ? CRASHED : offerFor(station, assignment);
  if (offer.kind === "unserved") {
    if (assignment.kind === "undo" && job.attemptsStarted > MAX_UNSERVED_UNDO_DELIVERIES) {
      return execution(null).report(refusal("refused", offer.why));
    }
    await station.change(run, (host) => markUnserved(host, task, offer.why));
    return putOff(job, TRY_AGAIN_MS);
  }
  if (wasUnserved) await station.change(run, (host) => markUnserved(host, task, null));

  if (offer.kind === "failure") return execution(null).report(offer);
  const admission = offer.admit ? await station.persist(offer.admit) : 0;
  if (typeof admission !== "number") return execution(null).report(admission);
  if (admission > 0) return waitForTurn(station, job, offer, admission);

  const terms = offer.claim;
  if (terms || assignment.kind === "undo") station.worthWaitingFor.add(controller);
  const claimed = terms
    ? await takeClaim(station, run, task, { ...terms, token }, controller.signal)
    : { effect: null };
  if (!claimed) return offer.withdraw && station.persist(offer.withdraw);
  if ((await execution(claimed.effect).run(offer, ancestry.parent)) === "unfinished") await handBack(job);
}

function takeUp(
  host: Host,
  taskId: number,
): { assignment: Assignment | null; wasUnserved: boolean; ancestry: Ancestry } {
  takeOver(host, taskId);
  const task = findTask(host, taskId);
  return {
    assignment: assignmentOf(host, taskId),
    wasUnserved: task !== undefined && "unserved" in task,
    ancestry: ancestryOf(host, taskId),
  };
}

/** A call that was cancelled while it joined the line would hold up those behind it. */
async function waitForTurn(station: Station, job: Job, { withdraw }: Performer, waitMs: number): Promise<void> {
  const { run, task } = taskData.parse(job.data);
  if (await station.change(run, (host) => findTask(host, task) !== undefined)) await putOff(job, waitMs);
  else if (withdraw) await station.persist(withdraw);
}

function offerFor({ equipment: { handlers, agents }, store }: Station, assignment: Assignment): Offer {
  const now = store.clock.now();
  switch (assignment.kind) {
    case "handler":
      return offerForStep(handlers, assignment);
    case "mandate":
      return offerForMandate(handlers, assignment);
    case "agent":
      return offerForCall(agents, assignment, now);
    case "undo":
      return assignment.effect.agent === null
        ? offerForCompensation(handlers, assignment, now)
        : offerForRollback(agents, assignment, now);
  }
}
