// What an event does to the step that waits for it.
import { answer } from "../../engine/answer.js";
import { Table } from "../../engine/cells.js";
import { isOnHold } from "../../engine/holds.js";
import { dropEvent, mismatch } from "../../engine/wait.js";
import { isObject } from "../../util/json.js";
import { calls, sideEffectsIn } from "../calls/calls.js";
import { maskBy } from "../calls/fingerprints.js";
import { asShown } from "../calls/mask.js";
import { findTask, removeTask, stepOf, type RunContext } from "../context.js";
import type { Task } from "../tasks/task.js";
import { settle } from "../tasks/results.js";
import { silentAt, waitOf, type Delivery } from "./waits.js";

/** Why a wait that is on hold has dropped an event. */
export const RACED = "race";

/** By `match`: the event that a wait on hold has left to others. It may be awaited again when that is no longer kept. */
const missedEvents = new Table<Delivery & { action: number }>("missed-event");

/** Whether the wait would take the event, unless it is on hold. */
export function accepts(ctx: RunContext, taskId: number, { event, principal }: Delivery): boolean {
  const waiting = waitOf(ctx, taskId);
  return waiting !== null && mismatch(waiting.wait, waiting.asked, event, principal) === null;
}

/** Of a function's waits for one event, the latest takes it. */
export function takerOf(ctx: RunContext, taskId: number, delivery: Delivery): number {
  const [own, frame] = [findTask(ctx, taskId), waitOf(ctx, taskId)?.at.frame];
  if (own?.kind !== "event" || !frame?.history) return taskId;
  const isTaker = (task: Task): boolean => {
    const at = task.kind === "event" && task.match === own.match ? stepOf(ctx, task) : undefined;
    return at?.frame === frame && !isOnHold(at) && accepts(ctx, task.id, delivery);
  };
  return ctx.run.tasks.findLast(isTaker)?.id ?? taskId;
}

/** True if the wait took the event. One that it does not take leaves a line in the trace. */
export function deliverEvent(ctx: RunContext, taskId: number, delivery: Delivery): boolean {
  const taken = accepts(ctx, taskId, delivery);
  const waiting = waitOf(ctx, taskId);
  const task = findTask(ctx, taskId);
  if (!waiting || task?.kind !== "event") return false;
  if (taken && isOnHold(waiting.at)) {
    missedEvents.set(ctx.cells, task.match, { ...delivery, action: waiting.asked.id });
    dropEvent(waiting.at, waiting.asked, RACED);
    // If the hold ends, it gets a new task, which looks among the kept events.
    removeTask(ctx, task);
    return false;
  }
  if (taken && ctx.run.engine.frames.some(({ history }) => history)) missedEvents.delete(ctx.cells, task.match);
  // For a delegate whose agent answered 202, the event is the call's result.
  const open = ctx.run.tasks
    .filter((task) => task.kind === "callback")
    .find(({ action }) => action === waiting.asked.id);
  let { event } = delivery;
  if (taken && open?.call !== undefined) {
    const output = maskBy(calls.get(ctx.cells, open.call).fingerprints, "result").hide(event);
    settle(ctx, open, null, { kind: "success", output, sideEffects: sideEffectsIn(output) });
    const shown = asShown(output);
    if (isObject(shown)) event = shown;
  }
  answer(waiting.at, { kind: "Event", ...delivery, event });
  return taken;
}

/** Unless another wait of the run has had it since. */
export function missedBy(ctx: RunContext, taskId: number): Delivery | undefined {
  const task = findTask(ctx, taskId);
  const missed = task?.kind === "event" ? missedEvents.find(ctx.cells, task.match) : undefined;
  return missed?.action === task?.action ? missed : undefined;
}

export function acceptsHeartbeat(ctx: RunContext, taskId: number, heartbeat: Delivery): boolean {
  const event_type = waitOf(ctx, taskId)?.wait.eventType ?? null;
  return accepts(ctx, taskId, { ...heartbeat, event: { ...heartbeat.event, event_type } });
}

/** After a heartbeat or a probe. False if the wait is over. */
export function keepAlive(ctx: RunContext, taskId: number): boolean {
  const task = findTask(ctx, taskId);
  const waiting = waitOf(ctx, taskId);
  if (task && waiting) task.dueAt = silentAt(ctx, waiting.wait);
  return waiting !== null;
}
