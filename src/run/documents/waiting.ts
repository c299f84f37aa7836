// Says what a run is waiting for.
import { isLost } from "../../engine/holds.js";
import { stepKeyOf } from "../../engine/machine.js";
import { stepInputs } from "../../engine/state.js";
import type { Json, JsonObject } from "../../util/json.js";
import { remedyOf } from "../blocked/blocks.js";
import { callIdOf } from "../blocked/resume.js";
import { calls } from "../calls/calls.js";
import { stepOf, timestamp, type RunContext } from "../context.js";
import { withReused } from "../for-each/for-each.js";
import { idOf } from "../ids.js";
import { effects } from "../rollback/effects.js";
import { NO_ITEMS, type ItemCounts, type Task } from "../tasks/task.js";

export type Waiting = { step: string | null } & (
  | { kind: "approval"; approval_id: string }
  | { kind: "event"; event_type: string; correlate: JsonObject }
  /** `until` is null without a timeout. */
  | { kind: "message"; types: string[]; until: string | null }
  | { kind: "time"; until: string }
  | { kind: "agent"; call_id: string }
  /** A slot of an `x-concurrency`, or of an item's list. `step` is the workflow's name. */
  | { kind: "place"; limit: number; key: Json }
  | ({ kind: "items"; total: number } & ItemCounts)
  /** The `concurrency` or the rate limit of its handler or agent. */
  | { kind: "limit" }
  | { kind: "paused"; workflow: string }
  /** `reason` says what the workers on that queue lack. */
  | { kind: "worker"; queue: string | null; reason: string | null }
  /** invoq is asking whether the step's effect has happened. */
  | { kind: "outcome"; message: string }
  /**
   * `remedy` says what to do. `takes` is what `runs resume` accepts beside nothing, and `id` is for its `step`, where
   * several have one name.
   */
  | {
      kind: "suspension";
      id: string;
      reason: string;
      message: string;
      remedy: string;
      /** Until when invoq tries or asks again by itself. Null if only a person can have it go on. */
      until: string | null;
      /** The step's input and its effect's key, by which a person can find out what became of it. */
      input: JsonObject | null;
      idempotency_key: string | null;
      takes: ("output" | "not_happened")[];
    }
  /** A rollback has failed, and a person has to retry or resolve it. */
  | { kind: "rollback"; rollback_id: string }
);

export function waitingFor(ctx: RunContext): Waiting[] {
  const { run, cells } = ctx;
  if (run.status === "pending") {
    if (ctx.now < run.notBefore) return [{ kind: "time", step: null, until: timestamp(run.notBefore) }];
    return [{ kind: "worker", step: null, queue: null, reason: null }];
  }
  const stuck = run.undoing.stuck.map((number): Waiting => {
    return { kind: "rollback", step: effects.get(cells, number).step, rollback_id: idOf("undo", run.id, number) };
  });
  return [...run.tasks.flatMap((task) => waitOf(ctx, task) ?? []), ...stuck];
}

function waitOf(ctx: RunContext, task: Task): Waiting | null {
  const { step } = task;
  switch (task.kind) {
    case "approval":
      return { kind: "approval", step, approval_id: idOf("apr", ctx.run.id, task.approval) };
    case "sleep":
      return { kind: "time", step, until: timestamp(task.dueAt ?? ctx.now) };
    case "event": {
      const at = stepOf(ctx, task);
      if (at && isLost(at)) return null;
      const asked = at?.pass.pending;
      return {
        kind: "event",
        step,
        event_type: task.eventType,
        correlate: asked?.kind === "AwaitEvent" ? asked.correlate : {},
      };
    }
    case "message": {
      const at = stepOf(ctx, task);
      const { pending, deadline = null } = at?.pass ?? {};
      if (!at || isLost(at) || pending?.kind !== "AwaitMessage") return null;
      return { kind: "message", step, types: pending.types, until: deadline === null ? null : timestamp(deadline) };
    }
    case "callback":
      return task.call === undefined ? null : { kind: "agent", step, call_id: calls.get(ctx.cells, task.call).id };
    case "work":
    case "undo":
    case "workflow":
      return task.unserved === undefined ? null : { kind: "worker", step, queue: task.queue, reason: task.unserved };
    case "place": {
      const { limit = 0, key = null } = ctx.run.tickets.find(({ id }) => id === task.id) ?? {};
      return { kind: "place", step, limit, key };
    }
    case "fan":
      return { kind: "items", step, total: task.total, ...withReused({ ...NO_ITEMS, ...task.tally }, task) };
    case "blocked": {
      const { isSuspended, reason, message, action, work } = task;
      if (!isSuspended) return { kind: "outcome", step, message };
      const at = stepOf(ctx, task);
      const effect = work?.effect === undefined ? undefined : effects.get(ctx.cells, work.effect);
      const isInDoubt = effect?.outcome === "unknown";
      const takes = action === null ? [] : isInDoubt ? (["output", "not_happened"] as const) : (["output"] as const);
      return {
        kind: "suspension",
        step,
        id: callIdOf(task),
        reason,
        message,
        remedy: remedyOf(ctx, task),
        until: task.until === null ? null : timestamp(task.until),
        input: (at && stepInputs.find(ctx.cells, stepKeyOf(at))) ?? null,
        idempotency_key: effect?.key ?? null,
        takes: [...takes],
      };
    }
    case "timer":
    case "halt":
      return null;
  }
}
