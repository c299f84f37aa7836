// Takes an event to the workflows that it triggers, and to the one wait that consumes it.
import type { Job } from "bullmq";
import { InvoqError } from "../errors.js";
import { member } from "../language/json.js";
import { deliver } from "../store/delivery.js";
import { enqueue } from "../store/enqueue.js";
import { keepEvent, type KeptEvent } from "../store/events.js";
import { eventData } from "../store/job-shape.js";
import type { Station } from "./station.js";
import { invocationBy } from "./triggers.js";

export async function processEvent(station: Station, job: Job): Promise<void> {
  const { store } = station;
  const { id, type, ...delivery } = eventData.parse(job.data);
  const kept = await keepEvent(store, id, type, job.id ?? "", delivery);
  if (!kept) return;
  await trigger(station, id, kept);
  await deliver(store, kept);
}

async function trigger({ store }: Station, id: string, { type, event, principal }: KeptEvent): Promise<void> {
  const kind = member(member(event, "source"), "kind");
  for (const { name, triggers } of (await store.catalogs.current()).catalog.workflows) {
    const fired = triggers
      .filter((trigger) => trigger.kind === "event")
      .find(({ eventType, sourceKind }) => eventType === type && (sourceKind === null || sourceKind === kind));
    if (!fired) continue;
    const invocation = {
      ...invocationBy(name, fired, `event:${name}:${type}:${id}`),
      input: { [fired.deliversTo]: event },
      requestedBy: principal,
    };
    await enqueue(store, invocation).catch((error: unknown) => {
      // The id has started a run before, longer ago than events are remembered.
      if (!(error instanceof InvoqError && error.code === "conflict")) throw error;
    });
  }
}
