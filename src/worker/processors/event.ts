// The job of an event: it finishes what the sender may have left, and keeps the indexes of kept events up to date.
import { deliver } from "../../store/events/delivery.js";
import { indexEvents } from "../../store/events/kept.js";
import { groupsFor } from "../../store/events/waits.js";
import { eventData, type ActiveJob } from "../../store/jobs/queue.js";
import type { WorkerContext } from "../context.js";

export async function processEvent({ store }: WorkerContext, job: ActiveJob): Promise<void> {
  const sent = eventData.parse(job.data);
  await deliver(store, sent, job.id);
  for (const group of await groupsFor(store, sent.type)) if (group.path) await indexEvents(store, group);
}
