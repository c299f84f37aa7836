// What the jobs of an `x-for-each` do, in memory. Each function does whatever can be done now.
import type { RunContext } from "../run/context.js";
import {
  NO_ITEMS,
  haveEnded,
  finishForEach,
  nextBatch,
  noteCounts,
  itemStatusOf,
  STEP_STOPPED,
} from "../run/for-each/for-each.js";
import { ItemResults } from "../run/for-each/item-results.js";
import { itemsToUndo, NO_PROGRESS, progressAfter, rollBackItem, type Progress } from "../run/for-each/item-undo.js";
import { start, stop } from "../run/lifecycle.js";
import { effects } from "../run/rollback/effects.js";
import type { ForEachTask, HaltTask, UndoTask } from "../run/run.js";
import { report } from "../run/tasks/results.js";
import { removeTask } from "../run/tasks/tasks.js";
import type { Memory } from "../store/memory/store.js";

export class Fans {
  private readonly undoing = new Map<string, Progress>();

  constructor(private readonly memory: Memory) {}

  tend(ctx: RunContext): void {
    for (const task of ctx.run.tasks) {
      if (task.kind === "fan") this.tendFan(ctx, task);
      else if (task.kind === "halt") this.halt(ctx, task);
      else if (task.kind === "undo") this.undo(ctx, task);
    }
  }

  private itemsOf({ run }: RunContext, task: number): RunContext[] {
    return this.memory.contexts.filter(({ run: { item } }) => item?.run === run.id && item.task === task);
  }

  private tendFan(parent: RunContext, { id: task, created, total }: ForEachTask): void {
    const { memory } = this;
    const { id, engine } = parent.run;
    const items = this.itemsOf(parent, task);
    const batch = created < total && memory.change(id, (ctx) => nextBatch(ctx, task, items.length, total));
    if (batch) {
      for (const item of batch.items) {
        memory.create(item.id, item.invocation);
        memory.change(item.id, (ctx) => start(ctx, engine.maxParallel));
      }
      return;
    }

    const tally = { ...NO_ITEMS };
    for (const { run } of items) {
      tally[itemStatusOf(run) ?? "queued"]++;
      if (run.item?.acted) tally.acted++;
    }
    memory.change(id, (ctx) => noteCounts(ctx, task, tally));
    if (!haveEnded(tally, items.length)) return;
    const results = new ItemResults(tally);
    for (const item of items) results.add(item);
    memory.change(id, (ctx) => finishForEach(ctx, task, results));
  }

  private halt(parent: RunContext, task: HaltTask): void {
    for (const { run } of this.itemsOf(parent, task.fan)) this.memory.change(run.id, (ctx) => stop(ctx, STEP_STOPPED));
    this.memory.change(parent.run.id, (ctx) => removeTask(ctx, task));
  }

  private undo({ run, cells }: RunContext, { id: task, effect }: UndoTask): void {
    const { items } = effects.get(cells, effect);
    if (!items) return;
    const key = `${run.id} ${task}`;
    for (;;) {
      const progress = this.undoing.get(key) ?? NO_PROGRESS;
      const states = itemsToUndo(items, progress).map((id) =>
        this.memory.change(id, (ctx) => rollBackItem(ctx, progress)),
      );
      const next = progressAfter(items, progress, states);
      if ("kind" in next) {
        this.memory.change(run.id, (ctx) => report(ctx, { task, token: key, effect: null, outcome: next }));
        return;
      }
      this.undoing.set(key, next);
      if (next.asked && progress.asked) return;
    }
  }
}
