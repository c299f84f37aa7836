// Starts a new run from where another went wrong.
import { InvoqError } from "../../errors.js";
import type { RunContext } from "../../run/context.js";
import { traceDocuments } from "../../run/documents/trace.js";
import { treeOf } from "../../run/documents/tree.js";
import { itemIdsOf } from "../../run/for-each/for-each.js";
import { closeAllAlerts } from "../../run/inbox.js";
import { checkRetriable, planRetry, whyNotRetriable } from "../../run/retry/plan.js";
import { effects, mayStand } from "../../run/rollback/effects.js";
import { newRunId } from "../keys.js";
import type { RunStore } from "../run-store.js";
import { enqueue, type Enqueued } from "./enqueue.js";
import { readItems, readTrace } from "./lists.js";
import { update } from "./update.js";
import { view } from "./view.js";

/** A run is retried once: asking again gives the same new run. */
export async function retryRun(store: RunStore, runId: string, by: string): Promise<Enqueued> {
  await checkItems(store, await view(store, runId));
  const tree = treeOf(traceDocuments(await readTrace(store, runId)));
  const freshId = newRunId();
  const [next, invocation] = await update(store, runId, (ctx) => planRetry(ctx, tree, by, freshId));
  const { created } = await enqueue(store, invocation, { runId: next });
  // Only now is there a run that answers for whatever stands.
  await update(store, runId, (ctx) => closeAllAlerts(ctx, by));
  return { runId: next, created };
}

/** The output of an `x-for-each` is reused whole, so none of its items may have been rolled back. */
async function checkItems(store: RunStore, ctx: RunContext): Promise<void> {
  const { run, cells } = ctx;
  if (run.retriedBy) return;
  checkRetriable(ctx);
  for (const effect of effects.range(cells, 0, run.counts.effects).filter(mayStand)) {
    for await (const items of readItems(store, itemIdsOf(effect))) {
      if (items.some(({ run }) => run.item?.recalled)) throw new InvoqError("conflict", whyNotRetriable(ctx, effect));
    }
  }
}
