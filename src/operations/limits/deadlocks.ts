import { listsAbove, type Run } from "../../run/run.js";
import { awaitedByItem, refuseDeadlocked } from "../../run/semaphores.js";
import { readHead } from "../../store/record/read.js";
import type { RunStore } from "../../store/run-store.js";
import { update } from "../runs/update.js";
/** Fails an item that waits for a slot which only a run above it could free, and never will. */
export async function breakDeadlock(store: RunStore, run: Run): Promise<void> {
  if (awaitedByItem(run).length === 0) return;
  const above = (await Promise.all(listsAbove(run).map((list) => readHead(store, list.run)))).filter(
    (head) => head !== null,
  );
  if (above.some(({ engine }) => engine.frames.some(({ parked }) => parked)))
    await update(store, run.id, (ctx) => refuseDeadlocked(ctx, above));
}
