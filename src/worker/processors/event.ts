// The job of an event: it finishes what the sender may have left, and keeps the indexes of kept events up to date.
import type { Job } from "bullmq";
import { indexEvents } from "../../store/events/kept.js";
import { keepAndDeliver } from "../../store/events/send.js";
import { groupsFor } from "../../store/events/waits.js";
import { eventData } from "../../store/jobs/plans.js";
import type { WorkerContext } from "../context.js";

export async function processEvent({ store }: WorkerContext, job: Job): Promise<void> {
  const sent = eventData.parse(job.data);
  await keepAndDeliver(store, sent, job.id ?? "");
  for (const group of await groupsFor(store, sent.type)) if (group.path) await indexEvents(store, group);
}
