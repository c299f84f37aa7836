// Whether a call may be sent now: the operator's say, and the agent's limits, which hold across all workers.
import type { Task } from "../../run/run.js";
import type { Keys } from "../keys.js";
import type { AdmissionRequest, Guard, RunStore, Write } from "../run-store.js";
import { viewHead } from "../runs/view.js";

export interface LimitedCall extends Pick<AdmissionRequest, "agent" | "concurrency" | "rate"> {
  runId: string;
  /** Absent for a recheck, which has no call of its own that could give a slot up again, and so takes none. */
  call: number | undefined;
  deadline: number;
}

/** A slot is held for this long past the call's deadline, if nothing gives it up. */
const LEASE_MARGIN_MS = 60_000;

function nameOf(runId: string, call: number | undefined): string {
  return `${runId} ${call ?? ""}`;
}

/** The status that an operator has given the agent, or how long to wait. 0 has taken a slot. */
export function admitCall(store: RunStore, limited: LimitedCall, lease: Guard): Promise<string | number> {
  const { agent, runId, call, deadline, concurrency, rate } = limited;
  const limits = call === undefined ? {} : { concurrency, rate };
  return store.admit({ agent, call: nameOf(runId, call), until: deadline + LEASE_MARGIN_MS, ...limits, lease });
}

function callOf(task: Task): { agent: string; call: number } | null {
  if (task.kind !== "work" && task.kind !== "callback") return null;
  return task.agent !== undefined && task.call !== undefined ? { agent: task.agent, call: task.call } : null;
}

function hasCall(tasks: Task[], call: number): boolean {
  return tasks.some((task) => callOf(task)?.call === call);
}

/** Gives up the slots of the calls that a transition has ended. */
export function releases(keys: Keys, runId: string, before: Task[], after: Task[]): Write[] {
  return before.flatMap((was) => {
    const ended = callOf(was);
    if (!ended || hasCall(after, ended.call)) return [];
    return release(keys, runId, ended);
  });
}

function release(keys: Keys, runId: string, { agent, call }: { agent: string; call: number }): Write[] {
  const slot = nameOf(runId, call);
  return [
    ["ZREM", keys.limit(agent, "line"), slot],
    ["SREM", keys.limit(agent, "running"), slot],
    ["ZREM", keys.limit(agent, "leases"), slot],
  ];
}

/** For a call that was cancelled while it was asking. One that goes on, with whichever worker, keeps its slot. */
export async function withdrawCall(store: RunStore, { agent, runId, call }: LimitedCall): Promise<void> {
  if (call === undefined || hasCall((await viewHead(store, runId))?.tasks ?? [], call)) return;
  await store.commit({ writes: release(store.keys, runId, { agent, call }) });
}
