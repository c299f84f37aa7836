// Runs' records, kept in memory. They change by the same transitions as in Redis.
import { Cells } from "../../engine/cells.js";
import type { TraceEntry } from "../../engine/state.js";
import { InvoqError } from "../../errors.js";
import type { CatalogVersion } from "../../run/catalog.js";
import { RunContext } from "../../run/context.js";
import { createRun, type Invocation } from "../../run/lifecycle.js";
import { heads, type Run } from "../../run/run.js";
import { transition } from "../../run/transition.js";

interface Stored {
  head: string;
  cells: Map<string, string | null>;
  trace: TraceEntry[];
  /** As of the last change, only to look at. */
  ctx: RunContext;
}

export class Memory {
  /** How many changes have been stored. */
  revision = 0;
  private readonly records = new Map<string, Stored>();

  constructor(
    readonly catalogVersion: CatalogVersion,
    public now: number,
  ) {}

  /** Oldest first, and only to look at. */
  get contexts(): RunContext[] {
    return Array.from(this.records.values(), ({ ctx }) => ctx);
  }

  create(id: string, invocation: Invocation): void {
    const cells = new Cells(new Map(), true);
    const run = createRun(id, invocation, cells, this.now);
    const ctx = new RunContext(run, cells, this.catalogVersion, this.now);
    this.records.set(id, { head: JSON.stringify(run), cells: cells.written, trace: [], ctx });
    this.revision++;
  }

  /** A copy, at the present time. */
  read(runId: string): RunContext {
    const { head, cells } = this.find(runId);
    return this.contextOf(heads.decode(head), cells);
  }

  trace(runId: string): TraceEntry[] {
    return this.find(runId).trace;
  }

  change<Result>(runId: string, change: (ctx: RunContext) => Result): Result {
    const stored = this.find(runId);
    const ctx = this.read(runId);
    const result = transition(ctx, change);
    const head = ctx.headIfChanged(stored.head);
    if (head === null) return result;

    stored.head = head;
    for (const [key, value] of ctx.cells.written) stored.cells.set(key, value);
    for (const entry of ctx.trace) stored.trace.push(entry);
    stored.ctx = this.contextOf(ctx.run, stored.cells);
    this.revision++;
    return result;
  }

  private contextOf(run: Run, cells: Stored["cells"]): RunContext {
    return new RunContext(run, new Cells(cells, true), this.catalogVersion, this.now);
  }

  private find(runId: string): Stored {
    const stored = this.records.get(runId);
    if (!stored) throw new InvoqError("not_found", `there is no run ${JSON.stringify(runId)}; give its whole run_id`);
    return stored;
  }
}
