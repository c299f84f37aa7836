// Steps that wait for an event. Each is filed under a digest of what it waits for, so a sender finds it in one look-up.
import type { ActionOf } from "../../engine/actions.js";
import { inputsOf, note, type At } from "../../engine/machine.js";
import { correlationValue } from "../../engine/wait.js";
import type { Wait } from "../../language/model.js";
import { digest } from "../../util/digest.js";
import { member, type JsonObject } from "../../util/json.js";
import { findTask, stepOf, taskFor, type RunContext } from "../context.js";
import { workflowsOf, type Run } from "../run.js";
import type { EventTask } from "../tasks/task.js";

/** An event of the awaited type plus this suffix says that its source is alive. */
export const HEARTBEAT = ".heartbeat";

export interface Delivery {
  event: JsonObject;
  /** Who sent it, as far as invoq knows. */
  principal: string | null;
}

/** The waits of one workflow for one type, correlated on the same keys. */
export interface WaitGroup {
  type: string;
  keys: string[];
  /** Workflow names, root first. */
  path: string[];
}

export function groupOf(run: Run, { eventType, keys, frames }: Omit<EventTask, "match">): WaitGroup {
  const path = [...workflowsOf(run), ...frames.map(({ workflow }) => workflow)];
  return { type: eventType, keys, path };
}

/** Who takes an event once. Two workflows that wait through the same nested one are two consumers. */
export function consumerOf({ path }: WaitGroup): string {
  return JSON.stringify(path);
}

/** What the group's waits and kept events are filed under, if they have these values. */
export function matchOf({ type, keys, path }: WaitGroup, values: JsonObject): string {
  return digest([type, keys.map((key) => [key, correlationValue(values, key)]), path]).slice(0, 32);
}

/** The last probe that may be missed is sent at the end of its interval, and needs time to be answered. */
function graceOf({ mode, intervalMs }: NonNullable<Wait["liveness"]>): number {
  return mode === "probe" ? Math.ceil(intervalMs / 2) : 0;
}

export function silentAt({ machine }: RunContext, { liveness }: Wait): number | null {
  return liveness && machine.after(liveness.intervalMs * liveness.failureThreshold + graceOf(liveness));
}

export function awaitEvent(ctx: RunContext, at: At, { correlate }: ActionOf<"AwaitEvent">): void {
  const { wait } = at.step;
  if (!wait) return;
  const { eventType } = wait;
  const keys = Object.keys(correlate).sort();
  const task = { ...taskFor(ctx, at), kind: "event", eventType, keys, dueAt: silentAt(ctx, wait) } as const;
  note(at, "event_awaited", { event_type: eventType });
  ctx.run.tasks.push({ ...task, match: matchOf(groupOf(ctx.run, task), { canonical: correlate }) });
}

export function waitOf(ctx: RunContext, taskId: number): { at: At; wait: Wait; asked: ActionOf<"AwaitEvent"> } | null {
  const task = findTask(ctx, taskId);
  const at = task && stepOf(ctx, task);
  const asked = at?.pass.pending;
  return at?.step.wait && asked?.kind === "AwaitEvent" ? { at, wait: at.step.wait, asked } : null;
}

/** Where a wait looks for events that came before it. Null once it is over. */
export function searchOf(ctx: RunContext, taskId: number): { group: WaitGroup; match: string } | null {
  const task = findTask(ctx, taskId);
  const waiting = waitOf(ctx, taskId);
  if (task?.kind !== "event" || !waiting) return null;
  const group = groupOf(ctx.run, task);
  return { group, match: matchOf(group, { canonical: waiting.asked.correlate }) };
}

export interface Probe {
  agent: string;
  callId: string;
  intervalMs: number;
}

/** Whom to ask whether a waiting delegate's task is still being worked on, if its liveness is probed. */
export function probeOf(ctx: RunContext, taskId: number): Probe | null {
  const waiting = waitOf(ctx, taskId);
  if (waiting?.wait.liveness?.mode !== "probe" || waiting.at.step.capability !== "delegate") return null;
  const agent = member(inputsOf(waiting.at), "agent");
  const callId = member(waiting.asked.correlate, "task_id");
  const { intervalMs } = waiting.wait.liveness;
  return typeof agent === "string" && typeof callId === "string" ? { agent, callId, intervalMs } : null;
}
