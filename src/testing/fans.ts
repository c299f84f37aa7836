// What the jobs of an `x-for-each` do, in memory. Each function does whatever can be done now.
import type { Host } from "../run/context.js";
import {
  EMPTY_TALLY,
  haveEnded,
  joinFan,
  nextBatch,
  noteTally,
  standingOf,
  STEP_STOPPED,
} from "../run/for-each/for-each.js";
import { ItemResults } from "../run/for-each/item-results.js";
import { itemsToUndo, NO_PROGRESS, progressAfter, rollBackItem, type Progress } from "../run/for-each/item-undo.js";
import { start, stop } from "../run/lifecycle.js";
import { effects } from "../run/rollback/effects.js";
import type { FanTask, HaltTask, UndoTask } from "../run/run.js";
import { report } from "../run/tasks/results.js";
import { removeTask } from "../run/tasks/tasks.js";
import type { Memory } from "../store/memory/store.js";

export class Fans {
  private readonly undoing = new Map<string, Progress>();

  constructor(private readonly memory: Memory) {}

  tend(host: Host): void {
    for (const task of host.run.tasks) {
      if (task.kind === "fan") this.tendFan(host, task);
      else if (task.kind === "halt") this.halt(host, task);
      else if (task.kind === "undo") this.undo(host, task);
    }
  }

  private itemsOf({ run }: Host, task: number): Host[] {
    return this.memory.hosts.filter(({ run: { item } }) => item?.run === run.id && item.task === task);
  }

  private tendFan(parent: Host, { id: task, created, total }: FanTask): void {
    const { memory } = this;
    const { id, engine } = parent.run;
    const items = this.itemsOf(parent, task);
    const batch = created < total && memory.change(id, (host) => nextBatch(host, task, items.length, total));
    if (batch) {
      for (const item of batch.items) {
        memory.create(item.id, item.invocation);
        memory.change(item.id, (host) => start(host, engine.maxParallel));
      }
      return;
    }

    const tally = { ...EMPTY_TALLY };
    for (const { run } of items) {
      tally[standingOf(run) ?? "queued"]++;
      if (run.item?.acted) tally.acted++;
    }
    memory.change(id, (host) => noteTally(host, task, tally));
    if (!haveEnded(tally, items.length)) return;
    const results = new ItemResults(tally);
    for (const item of items) results.add(item);
    memory.change(id, (host) => joinFan(host, task, results));
  }

  private halt(parent: Host, task: HaltTask): void {
    for (const { run } of this.itemsOf(parent, task.fan))
      this.memory.change(run.id, (host) => stop(host, STEP_STOPPED));
    this.memory.change(parent.run.id, (host) => removeTask(host, task));
  }

  private undo({ run, cells }: Host, { id: task, effect }: UndoTask): void {
    const { items } = effects.get(cells, effect);
    if (!items) return;
    const key = `${run.id} ${task}`;
    for (;;) {
      const progress = this.undoing.get(key) ?? NO_PROGRESS;
      const states = itemsToUndo(items, progress).map((id) =>
        this.memory.change(id, (host) => rollBackItem(host, progress)),
      );
      const next = progressAfter(items, progress, states);
      if ("kind" in next) {
        this.memory.change(run.id, (host) => report(host, { task, token: key, effect: null, outcome: next }));
        return;
      }
      this.undoing.set(key, next);
      if (next.asked && progress.asked) return;
    }
  }
}
