// The job of a step, a call or an undo: check the record, claim, act, report.
import { randomUUID } from "node:crypto";
import type { Job } from "bullmq";
import { assignmentOf, type Assignment } from "../host/assignments.js";
import { claim, markUnserved, takeOver } from "../host/claims.js";
import type { Failure } from "../host/reports.js";
import { findTask } from "../host/tasks.js";
import { taskData } from "../store/job-shape.js";
import { offerForCall, offerForRollback } from "./agent-steps.js";
import { Execution } from "./execution.js";
import { offerForCompensation, offerForMandate, offerForStep } from "./handler-steps.js";
import { handBack, putOff } from "./parking.js";
import type { Offer } from "./performer.js";
import type { Station } from "./station.js";

/** A step that has taken this many workers down with it is not delivered again. */
export const MAX_DELIVERIES = 5;
const SUSPECT_AFTER = 3;
const UNSERVED_RETRY_MS = 1000;

export async function processWork(station: Station, job: Job): Promise<void> {
  const { run, task, reads } = taskData.parse(job.data);
  if (station.draining) return handBack(job);
  const suspect = job.stalledCounter >= SUSPECT_AFTER;
  if (suspect && station.hasSuspect) return putOff(job, UNSERVED_RETRY_MS);
  station.hasSuspect ||= suspect;
  // Listening starts before the record is read, so that no cancellation falls between the two.
  const { controller, release } = station.track(job.id ?? "");
  try {
    const { assignment, wasUnserved } = await station.change(
      run,
      (host) => {
        takeOver(host, task);
        const found = findTask(host, task);
        return {
          assignment: assignmentOf(host, task),
          wasUnserved: found?.kind === "work" && found.unserved !== undefined,
        };
      },
      { reads },
    );
    if (!assignment) return;
    const early = assignment.kind === "undo" ? assignment.notBefore - station.store.clock.now() : 0;
    if (early > 0) return await putOff(job, early);

    const offer = job.stalledCounter >= MAX_DELIVERIES ? CRASHED : offerFor(station, assignment);
    if (offer.kind === "unserved") {
      await station.change(run, (host) => markUnserved(host, task, offer.why));
      return await putOff(job, UNSERVED_RETRY_MS);
    }
    if (wasUnserved) await station.change(run, (host) => markUnserved(host, task, null));

    const token = randomUUID();
    const terms = offer.kind === "ready" && offer.claim;
    if (terms || assignment.kind === "undo") station.worthWaitingFor.add(controller);
    const claimed = terms
      ? await station.change(run, (host) => claim(host, task, { ...terms, token }))
      : { effect: null };
    if (!claimed) return;
    const execution = new Execution(station, assignment, { task, token, effect: claimed.effect }, controller);
    if (offer.kind === "failure") await execution.report(offer);
    else if ((await execution.run(offer)) === "unfinished") await handBack(job);
  } finally {
    release();
    if (suspect) station.hasSuspect = false;
  }
}

const CRASHED: Failure = {
  kind: "failure",
  reason: "worker_crashed",
  message: `it was delivered ${MAX_DELIVERIES} times, and its worker was lost each time`,
  retry: false,
  acted: true,
};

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
