// Undoes an `x-for-each` step by rolling back its items, last first, as many at a time as ran at a time.
import type { RunContext } from "../context.js";
import { closeAllAlerts } from "../inbox.js";
import { rollBackRun } from "../lifecycle.js";
import { undoFailure } from "../rollback/alerts.js";
import type { Items } from "../rollback/effects.js";
import { keepsTrying } from "../run.js";
import type { Failed, Succeeded } from "../tasks/outcomes.js";
import { needsUndo } from "./for-each.js";

/** How far it has got. Starting over does no harm: that passes by what is undone already. */
export interface Progress {
  /** How many items, from the last, are dealt with, and how many of those have effects that cannot be undone. */
  done: number;
  standing: number;
  /** The positions of those that are no longer kept, up to `MOST_NAMED` and one. */
  gone: number[];
  /** The next ones have been asked to roll back, and are busy with that. */
  asked: boolean;
}

export const NO_PROGRESS: Progress = { done: 0, standing: 0, gone: [], asked: false };
const MOST_NAMED = 20;

export type ItemState = "busy" | "undone" | "stands" | "gone" | { why: string; keepsTrying: boolean };

/** Their positions. */
export function itemsToUndo({ count, concurrency }: Items, { done }: Progress): number[] {
  const left = count - done;
  return Array.from({ length: Math.min(concurrency, left) }, (_, back) => left - 1 - back);
}

/** @param byItself Nobody has asked for this attempt, so an item whose undo has failed gets no new attempts from it. */
export function rollBackItem(ctx: RunContext, { asked }: Progress, byItself: boolean): ItemState {
  const { run } = ctx;
  const { queue, stuck } = run.undoing;
  // The item that retries it has taken over its effects, and its own list is undone first.
  if (run.retriedBy) return "undone";
  if (!asked && needsUndo(ctx) && !(byItself && queue.length > 0)) {
    rollBackRun(ctx, null);
    return "busy";
  }
  if (stuck[0] !== undefined)
    return { why: `in ${run.id}, ${undoFailure(ctx, stuck[0])}`, keepsTrying: keepsTrying(run) };
  if (queue.length > 0) return "busy";
  if (needsUndo(ctx)) return "stands";
  // Nothing of it stands, so nothing is left for a person to do.
  if (run.openAlerts > 0) closeAllAlerts(ctx, "invoq");
  return "undone";
}

/** @param states Those of `itemsToUndo`. */
export function progressAfter(items: Items, before: Progress, states: ItemState[]): Progress | Succeeded | Failed {
  if (states.includes("busy")) return { ...before, asked: true };
  const stuck = states.find((state) => typeof state === "object");
  if (stuck)
    return { kind: "failure", reason: "rollback_failed", message: stuck.why, retry: stuck.keepsTrying, acted: true };
  const done = before.done + states.length;
  const standing = before.standing + states.filter((state) => state === "stands").length;
  const lost = itemsToUndo(items, before).filter((_, at) => states[at] === "gone");
  const gone = [...lost.reverse(), ...before.gone].slice(0, MOST_NAMED + 1);
  if (done < items.count) return { done, standing, gone, asked: false };
  if (gone.length === 0) return { kind: "success", output: null, partly: standing > 0 };
  const named = gone.slice(0, MOST_NAMED).join(", ") + (gone.length > MOST_NAMED ? " and more" : "");
  const message = `some of its items are no longer kept, so what they did may stand: ${named}`;
  return { kind: "failure", reason: "rollback_failed", message, retry: false, acted: true };
}
