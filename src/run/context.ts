import type { Cells } from "../engine/cells.js";
import { setClock } from "../engine/lifecycle.js";
import { Machine } from "../engine/machine.js";
import type { TraceEntry } from "../engine/state.js";
import type { JsonObject } from "../util/json.js";
import type { CatalogVersion } from "./catalog.js";
import type { Notice } from "./documents/run.js";
import { listsAbove, type Run } from "./run.js";

/** One transition of one run. Like the engine it wraps, it does no I/O: it rewrites `run` and lists what to publish. */
export class RunContext {
  readonly trace: TraceEntry[] = [];
  readonly notices: Notice[] = [];
  readonly audit: JsonObject[] = [];
  readonly machine: Machine;
  /** When the run last changed before this. */
  readonly changedAt: number;
  /** Tasks with a higher id are this transition's. */
  readonly tasksBefore: number;

  /** @param catalogVersion The version that the run is on or, until it starts, the current one. */
  constructor(
    readonly run: Run,
    readonly cells: Cells,
    readonly catalogVersion: CatalogVersion,
    now: number,
  ) {
    this.changedAt = run.engine.now;
    this.tasksBefore = run.counts.tasks;
    setClock(run.engine, now);
    this.machine = new Machine(catalogVersion.program, run.engine, cells, this.trace);
  }

  get now(): number {
    return this.run.engine.now;
  }

  /** Null when the transition has changed nothing but the clock. */
  headIfChanged(before: string): string | null {
    const head = JSON.stringify(this.run);
    if (this.cells.written.size + this.trace.length + this.audit.length > 0) return head;
    // `engine.now` is the first member of that name.
    return head.replace(`"now":${this.now}`, `"now":${this.changedAt}`) === before ? null : head;
  }

  /** Adds an entry to the audit log, which outlives the run. */
  record(type: string, entry: JsonObject): void {
    const { id, item } = this.run;
    const origin = item && { item_of: listsAbove(this.run).map(({ run }) => run), item_index: item.index };
    this.audit.push({ type, at: timestamp(this.now), run_id: id, ...origin, ...entry });
  }
}

export function timestamp(ms: number): string {
  return new Date(ms).toISOString();
}
