// Which runs can be retried, what the new run is asked to do, and what becomes of the old one.
import { frameInputs, ROOT_FRAME } from "../../engine/state.js";
import { InvoqError } from "../../errors.js";
import type { RunContext } from "../context.js";
import { forEachOf } from "../for-each/for-each.js";
import { idOf, nextIdOf } from "../ids.js";
import { closeAllAlerts } from "../inbox.js";
import type { Invocation } from "../invocation.js";
import { nameOf, type Effect } from "../rollback/effects.js";
import { identityOf, type Item, type Run } from "../run.js";
import { type CarriedOver } from "./carried-over.js";

export function notRetriable({ id }: Run, why: string): InvoqError {
  return new InvoqError("conflict", `run ${id} cannot be retried: ${why}`);
}

export function mightActTwice(run: Run, effect: Effect): InvoqError {
  // A rollback passes over an effect that may stay.
  const fix =
    effect.rollback || effect.mayStay
      ? `make sure that it left nothing behind, and run "invoq rollbacks resolve ${idOf("undo", run.id, effect.number)} --note TEXT"`
      : `run "invoq runs rollback ${run.id}"`;
  return notRetriable(run, `${nameOf(effect)} might act twice; first ${fix}`);
}

export function checkIsNoCall(run: Run): void {
  if (run.agent !== null) throw notRetriable(run, `it is a call, so use "invoq agent invoke" again`);
}

/** An item is retried alone while its list can still count its outcome, and afterwards with that list. */
export function checkListIsOpen(run: Run, parent: RunContext, item: Item): void {
  const list = forEachOf(parent, item.task);
  if (run.endedAt !== null && isDone(run)) throw notRetriable(run, "it has completed");
  if (list && !list.stopping && !item.stopOnError) return;
  const fix = `once ${item.run} has ended, "invoq runs retry ${item.run}" runs the items that did not complete`;
  throw notRetriable(run, `its list has ${list ? "stopped" : "ended"}; ${fix}`);
}

export function checkKept({ id, deleting }: Run): void {
  if (!deleting) return;
  const fix = `if erasing it was interrupted, run "invoq runs erase ${id}" again`;
  throw new InvoqError("conflict", `run ${id} is being deleted; ${fix}`);
}

export function checkAtRest(run: Run): void {
  if (run.endedAt === null) throw notRetriable(run, `it is ${run.status}`);
  if (run.status === "continued") throw notRetriable(run, `it has continued as ${nextIdOf(run.id)}`);
  if (run.undoing.queue.length + run.undoing.held.length > 0)
    throw notRetriable(run, `it has an open rollback; see "invoq rollbacks list"`);
}

/** Whether a retry of its list leaves the item as it is. */
export function isDone({ status, item, failedItems }: Run): boolean {
  return status === "completed" && !item?.recalled && !failedItems;
}

export function retryOf({ run, cells, now }: RunContext, carriedOver: CarriedOver, by: string): Invocation {
  return {
    workflow: run.engine.workflow,
    input: frameInputs.get(cells, ROOT_FRAME),
    key: run.key,
    identity: identityOf(run),
    dedupeForMs: run.dedupeUntil && run.dedupeUntil - now,
    tags: run.tags,
    thread: run.thread,
    requestedBy: by,
    attendance: run.attendance ?? undefined,
    priority: run.priority,
    rollbackOnFail: run.rollbackOnFail,
    timeoutMs: run.deadline === null ? null : run.deadline - run.notBefore,
    carriedOver,
    item: run.item && { ...run.item, acted: undefined, recalled: undefined, mayStay: undefined },
  };
}

/** From here on, the new run answers for whatever stands. @param by Null for an item that is retried with its list. */
export function markRetried(ctx: RunContext, retriedBy: string, by: string | null): void {
  if (by !== null) ctx.record("run.retried", { by, retried_by: retriedBy });
  ctx.run.retriedBy = retriedBy;
  if (ctx.run.item && by !== null) ctx.run.item.replaced = true;
  closeAllAlerts(ctx, by ?? "invoq");
}
