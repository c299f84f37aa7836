// Which runs can be retried, what the new run is asked to do, and what becomes of the old one.
import { frameInputs, ROOT_FRAME } from "../../engine/state.js";
import { InvoqError } from "../../errors.js";
import type { RunContext } from "../context.js";
import { idOf } from "../ids.js";
import { closeAllAlerts } from "../inbox.js";
import type { Invocation } from "../invocation.js";
import { nameOf, type Effect } from "../rollback/effects.js";
import { identityOf, listsAbove, type Run } from "../run.js";
import { retryKeyOf, type CarriedOver } from "./carried-over.js";

export function notRetriable({ id }: Run, why: string): InvoqError {
  return new InvoqError("conflict", `run ${id} cannot be retried: ${why}`);
}

export function mightActTwice(run: Run, effect: Effect): InvoqError {
  const fix = effect.rollback
    ? `make sure that it left nothing behind, and run "invoq rollbacks resolve ${idOf("undo", run.id, effect.number)} --note TEXT"`
    : `run "invoq runs rollback ${run.id}"`;
  return notRetriable(run, `${nameOf(effect)} might act twice; first ${fix}`);
}

/** An item is retried only with its list. */
export function checkStandsAlone(run: Run): void {
  const [top] = listsAbove(run);
  if (run.agent !== null) throw notRetriable(run, `it is a call, so use "invoq agent invoke" again`);
  if (top) throw notRetriable(run, `it is an item; "invoq runs retry ${top.run}" runs those that did not complete`);
}

export function checkKept({ id, deleting }: Run): void {
  if (!deleting) return;
  const fix = `if erasing it was interrupted, run "invoq runs erase ${id}" again`;
  throw new InvoqError("conflict", `run ${id} is being deleted; ${fix}`);
}

export function checkAtRest(run: Run): void {
  if (run.endedAt === null) throw notRetriable(run, `it is ${run.status}`);
  if (run.undoing.queue.length + run.undoing.held.length > 0)
    throw notRetriable(run, `it has an open rollback; see "invoq rollbacks list"`);
}

/** Whether a retry of its list leaves the item as it is. */
export function isDone({ status, item, failedItems }: Run): boolean {
  return status === "completed" && !item?.recalled && !failedItems;
}

/** Format 1 gave a retry an id of invoq's making. */
export function callerIdOf({ key, retryOf }: Run): string | null {
  return retryOf && key === retryKeyOf(retryOf.run) ? null : key;
}

export function retryOf({ run, cells, now }: RunContext, carriedOver: CarriedOver, by: string): Invocation {
  return {
    workflow: run.engine.workflow,
    input: frameInputs.get(cells, ROOT_FRAME),
    key: callerIdOf(run),
    identity: identityOf(run),
    dedupeForMs: run.dedupeUntil && run.dedupeUntil - now,
    tags: run.tags,
    requestedBy: by,
    attendance: run.attendance ?? undefined,
    priority: run.priority,
    rollbackOnFail: run.rollbackOnFail,
    timeoutMs: run.deadline === null ? null : run.deadline - run.notBefore,
    carriedOver,
  };
}

/** From here on, the new run answers for whatever stands. @param by Null for an item. */
export function markRetried(ctx: RunContext, retriedBy: string, by: string | null): void {
  if (by !== null) ctx.record("run.retried", { by, retried_by: retriedBy });
  ctx.run.retriedBy = retriedBy;
  closeAllAlerts(ctx, by ?? "invoq");
}
