// Takes an event to the workflows that it triggers, and to the one wait that consumes it.
import type { Job } from "bullmq";
import { InvoqError } from "../errors.js";
import type { Host } from "../host/host.js";
import { accepts, deliverEvent, HEARTBEAT, keepAlive } from "../host/waits.js";
import { member } from "../language/json.js";
import type { Along } from "../store/commit.js";
import { enqueue } from "../store/enqueue.js";
import { consuming, keepEvent, keptEvents, waitsFor, type KeptEvent, type WaitingTask } from "../store/events.js";
import { eventData } from "../store/job-shape.js";
import { Refused } from "../store/records.js";
import type { Station } from "./station.js";
import { invocationBy } from "./triggers.js";

export async function processEvent(station: Station, job: Job): Promise<void> {
  const { store } = station;
  const { id, type, ...delivery } = eventData.parse(job.data);
  const kept = await keepEvent(store, id, type, job.id ?? "", delivery);
  if (!kept) return;
  await trigger(station, id, kept);
  if (type.endsWith(HEARTBEAT)) {
    for await (const { runId, task } of waitsFor(store, type.slice(0, -HEARTBEAT.length), kept.event)) {
      await station.change(runId, (host) => keepAlive(host, task, delivery));
    }
  }
  for await (const wait of waitsFor(store, type, kept.event))
    if ((await offer(station, wait, kept)) !== "declined") return;
}

async function trigger({ store }: Station, id: string, { type, event, principal }: KeptEvent): Promise<void> {
  const kind = member(member(event, "source"), "kind");
  for (const { name, triggers } of (await store.catalogs.current()).catalog.workflows) {
    const fired = triggers
      .filter((trigger) => trigger.kind === "event")
      .find(({ eventType, sourceKind }) => eventType === type && (sourceKind === null || sourceKind === kind));
    if (!fired) continue;
    const invocation = {
      ...invocationBy(name, fired, `event:${name}:${id}`),
      input: { [fired.deliversTo]: event },
      requestedBy: principal,
    };
    await enqueue(store, invocation).catch((error: unknown) => {
      // The id has started a run before, longer ago than events are remembered.
      if (!(error instanceof InvoqError && error.code === "conflict")) throw error;
    });
  }
}

async function offer(
  station: Station,
  { runId, task }: WaitingTask,
  kept: KeptEvent,
  own?: number,
): Promise<"taken" | "declined" | "gone"> {
  const { event, principal } = kept;
  try {
    const along = (taken: boolean): Along | undefined => (taken ? consuming(station.store.keys, kept) : undefined);
    const taken = await station.change(runId, (host) => deliverEvent(host, task, { event, principal }), { along, own });
    return taken ? "taken" : "declined";
  } catch (error) {
    if (error instanceof Refused) return "gone";
    throw error;
  }
}

/** Gives a wait the oldest kept event that it would take. True if there was one. */
export async function takeKeptEvent(station: Station, host: Host, task: number, type: string): Promise<boolean> {
  for await (const kept of keptEvents(station.store, type)) {
    if (!accepts(host, task, kept)) continue;
    const outcome = await offer(station, { runId: host.run.id, task }, kept, task);
    if (outcome !== "gone") return outcome === "taken";
  }
  return false;
}
