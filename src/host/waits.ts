// Steps that wait for an event. Each is filed under a digest of what it waits for, so a sender finds it in one look-up.
import type { ActionOf } from "../engine/actions.js";
import { answer } from "../engine/answer.js";
import { inputsOf, note, type At } from "../engine/machine.js";
import { correlationValue, mismatch } from "../engine/wait.js";
import { digest } from "../language/digest.js";
import { member, type JsonObject } from "../language/json.js";
import type { Wait } from "../language/model.js";
import { sideEffectsIn } from "./calls.js";
import type { Host } from "./host.js";
import { settle } from "./reports.js";
import { findTask, stepOf, taskFor } from "./tasks.js";

/** An event of the awaited type plus this suffix says that its source is alive. */
export const HEARTBEAT = ".heartbeat";

export interface Delivery {
  event: JsonObject;
  /** Who sent it, as far as invoq knows. */
  principal: string | null;
}

/** What a wait for this type, correlated on these keys, is filed under if it matches `values`. */
export function matchOf(eventType: string, keys: string[], values: JsonObject): string {
  return digest([eventType, keys.map((key) => [key, correlationValue(values, key)])]).slice(0, 32);
}

/** The last probe that may be missed is sent at the end of its interval, and needs time to be answered. */
function graceOf({ mode, intervalMs }: NonNullable<Wait["liveness"]>): number {
  return mode === "probe" ? Math.ceil(intervalMs / 2) : 0;
}

function silentAt({ machine }: Host, { liveness }: Wait): number | null {
  return liveness && machine.after(liveness.intervalMs * liveness.failureThreshold + graceOf(liveness));
}

export function awaitEvent(host: Host, at: At, { correlate }: ActionOf<"AwaitEvent">): void {
  const { wait } = at.step;
  if (!wait) return;
  const { eventType } = wait;
  const keys = Object.keys(correlate).sort();
  const match = matchOf(eventType, keys, { canonical: correlate });
  note(at, "event_awaited", { event_type: eventType });
  host.run.tasks.push({ ...taskFor(host, at), kind: "event", eventType, keys, match, dueAt: silentAt(host, wait) });
}

function waitOf(host: Host, taskId: number): { at: At; wait: Wait; asked: ActionOf<"AwaitEvent"> } | null {
  const task = findTask(host, taskId);
  const at = task && stepOf(host, task);
  const asked = at?.pass.pending;
  return at?.step.wait && asked?.kind === "AwaitEvent" ? { at, wait: at.step.wait, asked } : null;
}

/** Whether the wait would take the event. */
export function accepts(host: Host, taskId: number, { event, principal }: Delivery): boolean {
  const waiting = waitOf(host, taskId);
  return waiting !== null && mismatch(waiting.wait, waiting.asked, event, principal) === null;
}

/** True if the wait took the event. One that it does not take leaves a line in the trace. */
export function deliverEvent(host: Host, taskId: number, delivery: Delivery): boolean {
  const taken = accepts(host, taskId, delivery);
  const waiting = waitOf(host, taskId);
  if (!waiting) return false;
  // For a delegate whose agent answered 202, the event is the call's result.
  const open = host.run.tasks
    .filter((task) => task.kind === "callback")
    .find(({ action }) => action === waiting.asked.id);
  if (taken && open)
    settle(host, open, null, { kind: "success", output: delivery.event, sideEffects: sideEffectsIn(delivery.event) });
  answer(waiting.at, { kind: "Event", ...delivery });
  return taken;
}

/** @param heartbeat Absent when a probe found the source alive. */
export function keepAlive(host: Host, taskId: number, heartbeat?: Delivery): void {
  const task = findTask(host, taskId);
  const waiting = waitOf(host, taskId);
  if (!task || !waiting) return;
  const asAwaited = heartbeat && { ...heartbeat, event: { ...heartbeat.event, event_type: waiting.wait.eventType } };
  if (!asAwaited || accepts(host, taskId, asAwaited)) task.dueAt = silentAt(host, waiting.wait);
}

export interface Probe {
  agent: string;
  callId: string;
  intervalMs: number;
}

/** Whom to ask whether a waiting delegate's task is still being worked on, if its liveness is probed. */
export function probeOf(host: Host, taskId: number): Probe | null {
  const waiting = waitOf(host, taskId);
  if (waiting?.wait.liveness?.mode !== "probe" || waiting.at.step.capability !== "delegate") return null;
  const agent = member(inputsOf(waiting.at), "agent");
  const callId = member(waiting.asked.correlate, "task_id");
  const { intervalMs } = waiting.wait.liveness;
  return typeof agent === "string" && typeof callId === "string" ? { agent, callId, intervalMs } : null;
}
