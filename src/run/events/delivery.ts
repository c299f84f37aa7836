// What an event does to the step that waits for it.
import { answer } from "../../engine/answer.js";
import { mismatch } from "../../engine/wait.js";
import { isObject } from "../../util/json.js";
import { calls, sideEffectsIn } from "../calls/calls.js";
import { maskBy } from "../calls/fingerprints.js";
import { asShown } from "../calls/mask.js";
import { findTask, stepOf, type RunContext } from "../context.js";
import type { Task } from "../run.js";
import { settle } from "../tasks/results.js";
import { silentAt, waitOf, type Delivery } from "./waits.js";

/** Whether the wait would take the event. */
export function accepts(ctx: RunContext, taskId: number, { event, principal }: Delivery): boolean {
  const waiting = waitOf(ctx, taskId);
  return waiting !== null && mismatch(waiting.wait, waiting.asked, event, principal) === null;
}

/** Of a function's waits for one event, the latest takes it. An earlier one has lost a race, and nothing awaits it. */
export function takerOf(ctx: RunContext, taskId: number, delivery: Delivery): number {
  const [own, frame] = [findTask(ctx, taskId), waitOf(ctx, taskId)?.at.frame];
  if (own?.kind !== "event" || !frame?.history) return taskId;
  const isTaker = (task: Task): boolean =>
    task.kind === "event" &&
    task.match === own.match &&
    stepOf(ctx, task)?.frame === frame &&
    accepts(ctx, task.id, delivery);
  return ctx.run.tasks.findLast(isTaker)?.id ?? taskId;
}

/** True if the wait took the event. One that it does not take leaves a line in the trace. */
export function deliverEvent(ctx: RunContext, taskId: number, delivery: Delivery): boolean {
  const taken = accepts(ctx, taskId, delivery);
  const waiting = waitOf(ctx, taskId);
  if (!waiting) return false;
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
