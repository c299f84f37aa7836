// Hands an event to the one wait that consumes it. The sender tries first, so that an event which is in time counts
// even while no worker runs. The event's job then does the same, in case the sender died.
import { unlessGone } from "../errors.js";
import { accepts, deliverEvent, HEARTBEAT, keepAlive } from "../host/waits.js";
import type { Host } from "../host/host.js";
import type { Along } from "./commit.js";
import { consuming, keptEvents, waitsFor, type KeptEvent, type WaitingTask } from "./events.js";
import { Refused } from "./records.js";
import type { Store } from "./store.js";

export async function deliver(store: Store, kept: KeptEvent): Promise<void> {
  const { type, event } = kept;
  if (type.endsWith(HEARTBEAT)) {
    for await (const { runId, task } of waitsFor(store, type.slice(0, -HEARTBEAT.length), event)) {
      await unlessGone(store.records.change(runId, (host) => keepAlive(host, task, kept)));
    }
  }
  for await (const wait of waitsFor(store, type, event)) if ((await offer(store, wait, kept)) !== "declined") return;
}

async function offer(
  store: Store,
  { runId, task }: WaitingTask,
  kept: KeptEvent,
  own?: number,
): Promise<"taken" | "declined" | "gone"> {
  const { event, principal } = kept;
  try {
    const along = (taken: boolean): Along | undefined => (taken ? consuming(store.keys, kept) : undefined);
    const taking = store.records.change(runId, (host) => deliverEvent(host, task, { event, principal }), {
      along,
      own,
    });
    // A run that was deleted by hand must not keep the event from the others.
    return (await unlessGone(taking)) ? "taken" : "declined";
  } catch (error) {
    if (error instanceof Refused) return "gone";
    throw error;
  }
}

/** Gives a wait the oldest kept event that it would take. True if there was one. */
export async function takeKeptEvent(store: Store, host: Host, task: number, type: string): Promise<boolean> {
  for await (const kept of keptEvents(store, type)) {
    if (!accepts(host, task, kept)) continue;
    const outcome = await offer(store, { runId: host.run.id, task }, kept, task);
    if (outcome !== "gone") return outcome === "taken";
  }
  return false;
}
