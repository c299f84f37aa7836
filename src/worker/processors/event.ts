// The job of an event: it finishes what the sender may have left, and keeps the indexes of kept events up to date.
import { deliver } from "../../operations/events/delivery.js";
import { indexEvents } from "../../operations/events/kept.js";
import { groupsFor } from "../../operations/events/waits.js";
import { decodeEventJob } from "../../operations/jobs/data.js";
import { type ActiveJob } from "../../store/job-queue.js";
import type { WorkerContext } from "../context.js";

export async function processEvent({ store }: WorkerContext, job: ActiveJob): Promise<void> {
  const sent = decodeEventJob(store, job.data);
  await deliver(store, sent, job.id);
  for (const group of await groupsFor(store, sent.type)) await indexEvents(store, group);
}
