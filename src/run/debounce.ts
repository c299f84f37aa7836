// A run that is not due yet takes the place of a later invocation with the same debounce key.
import type { RunContext } from "./context.js";
import { createRun, type Invocation } from "./invocation.js";
import type { Run } from "./run.js";

export interface Debounce {
  key: string;
  periodMs: number;
  /** From the first invocation on. */
  maxWaitMs: number;
}

/** The run becomes what this invocation asks for, and is put off. Returns it as it was, or null if it is too late. */
export function debounce({ run, cells, now }: RunContext, invocation: Invocation, terms: Debounce): Run | null {
  if (run.status !== "pending" || now >= run.notBefore) return null;
  const before = { ...run };
  const dueAt = Math.max(run.notBefore, Math.min(now + terms.periodMs, run.createdAt + terms.maxWaitMs));
  const latest = createRun(run.id, { ...invocation, delayMs: dueAt - now }, cells, now);
  const { tags, thread, requestedBy, attendance, priority, rollbackOnFail, scope, notBefore, deadline } = latest;
  Object.assign(run, { tags, thread, requestedBy, attendance, priority, rollbackOnFail, scope, notBefore, deadline });
  return before;
}
