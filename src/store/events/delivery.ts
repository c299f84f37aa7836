// Takes an event to the workflows that it triggers, and to one wait of each workflow. The sender does it first, so that
// an event which is in time counts even while no worker runs. The event's job does the same, in case the sender died.
import { InvoqError, unlessGone } from "../../errors.js";
import type { RunContext } from "../../run/context.js";
import {
  accepts,
  consumerOf,
  deliverEvent,
  HEARTBEAT,
  keepAlive,
  searchOf,
  type Delivery,
} from "../../run/events/waits.js";
import type { EventTask } from "../../run/run.js";
import { triggeredBy } from "../../run/triggers.js";
import type { EventData } from "../jobs/plans.js";
import type { Along } from "../redis/store.js";
import type { RunStore } from "../run-store.js";
import { enqueue } from "../runs/enqueue.js";
import { Refused } from "../runs/update.js";
import { isKept, keptEvents, markDelivered, takersOf, taking, type KeptEvent } from "./kept.js";
import { groupsFor, waitsFor, type WaitingTask } from "./waits.js";

/** Returns the runs that the event has reached, by whoever's hand. Safe to do twice. */
export async function deliver(store: RunStore, sent: EventData, kept: KeptEvent): Promise<string[]> {
  const started = await trigger(store, sent);
  const keptAlive = [];
  for await (const { runId, task } of heartbeatWaits(store, kept)) {
    if (await unlessGone(store.records.change(runId, (ctx) => keepAlive(ctx, task, kept)))) keptAlive.push(runId);
  }
  // Format 1 deleted an event when a wait took it, and its job may still be to come.
  for (const group of (await isKept(store, kept)) ? await groupsFor(store, kept.type) : []) {
    for await (const wait of waitsFor(store, group, kept.event)) {
      if ((await offer(store, wait, kept)) !== "declined" && group.path) break;
    }
  }
  const takers = await takersOf(store, kept);
  if (started.length + keptAlive.length > 0) await markDelivered(store, kept, started.length + takers.length === 0);
  return [...new Set([...started, ...keptAlive, ...takers])];
}

/** Whether a trigger or a wait would take the event now. */
export async function isWanted(store: RunStore, sent: EventData): Promise<boolean> {
  if (triggeredBy(await store.catalogs.current(), sent).length > 0) return true;
  if (!(await heartbeatWaits(store, sent).next()).done) return true;
  for await (const { runId, task } of allWaits(store, sent.type, sent)) {
    if (await unlessGone(store.records.change(runId, (ctx) => accepts(ctx, task, sent)))) return true;
  }
  return false;
}

async function* allWaits(store: RunStore, type: string, { event }: Delivery): AsyncGenerator<WaitingTask> {
  for (const group of await groupsFor(store, type)) yield* waitsFor(store, group, event);
}

async function* heartbeatWaits(store: RunStore, sent: Delivery & { type: string }): AsyncGenerator<WaitingTask> {
  if (sent.type.endsWith(HEARTBEAT)) yield* allWaits(store, sent.type.slice(0, -HEARTBEAT.length), sent);
}

async function trigger(store: RunStore, sent: EventData): Promise<string[]> {
  const started = [];
  for (const invocation of triggeredBy(await store.catalogs.current(), sent)) {
    try {
      started.push((await enqueue(store, invocation)).runId);
    } catch (error) {
      // The id has started a run before, longer ago than events are remembered.
      if (!(error instanceof InvoqError && error.code === "conflict")) throw error;
    }
  }
  return started;
}

/** `gone`: another wait of the same workflow has taken it. */
async function offer(
  store: RunStore,
  { runId, task }: WaitingTask,
  kept: KeptEvent,
  own?: number,
): Promise<"taken" | "declined" | "gone"> {
  const { event, principal } = kept;
  const change = (ctx: RunContext): string | null => {
    const search = searchOf(ctx, task);
    return search && deliverEvent(ctx, task, { event, principal }) ? consumerOf(search.group) : null;
  };
  const along = (consumer: string | null): Along | undefined =>
    consumer === null ? undefined : taking(store.keys, kept, consumer, runId);
  try {
    // A run that was deleted by hand must not keep the event from the others.
    return (await unlessGone(store.records.change(runId, change, { along, own }))) ? "taken" : "declined";
  } catch (error) {
    if (error instanceof Refused) return "gone";
    throw error;
  }
}

/** Gives a wait the oldest kept event that it would take. True if there was one. */
export async function takeKeptEvent(store: RunStore, ctx: RunContext, { id: task }: EventTask): Promise<boolean> {
  const search = searchOf(ctx, task);
  if (!search) return false;
  let passedOver = false;
  for await (const kept of keptEvents(store, search.group, search.match)) {
    const fits = accepts(ctx, task, kept);
    // The first that does not fit is offered all the same, so that a timeout can say why.
    if (!fits && passedOver) continue;
    passedOver ||= !fits;
    const outcome = await offer(store, { runId: ctx.run.id, task }, kept, task);
    if (fits && outcome !== "gone") return outcome === "taken";
  }
  return false;
}
