// Runs' records, kept in memory. They change by the same transitions as in Redis.
import { Cells } from "../../engine/cells.js";
import type { TraceEntry } from "../../engine/state.js";
import { InvoqError } from "../../errors.js";
import type { Edition } from "../../run/catalog.js";
import { Host } from "../../run/context.js";
import { createRun, type Invocation } from "../../run/lifecycle.js";
import { heads, type Run } from "../../run/run.js";
import { transition } from "../../run/transition.js";

interface Stored {
  head: string;
  cells: Map<string, string | null>;
  trace: TraceEntry[];
  /** As of the last change, only to look at. */
  host: Host;
}

export class Memory {
  /** How many changes have been stored. */
  revision = 0;
  private readonly records = new Map<string, Stored>();

  constructor(
    readonly edition: Edition,
    public now: number,
  ) {}

  /** Oldest first, and only to look at. */
  get hosts(): Host[] {
    return Array.from(this.records.values(), ({ host }) => host);
  }

  create(id: string, invocation: Invocation): void {
    const cells = new Cells(new Map(), true);
    const run = createRun(id, invocation, cells, this.now);
    const host = new Host(run, cells, this.edition, this.now);
    this.records.set(id, { head: JSON.stringify(run), cells: cells.written, trace: [], host });
    this.revision++;
  }

  /** A copy, at the present time. */
  read(runId: string): Host {
    const { head, cells } = this.find(runId);
    return this.hostOf(heads.decode(head), cells);
  }

  trace(runId: string): TraceEntry[] {
    return this.find(runId).trace;
  }

  change<Result>(runId: string, change: (host: Host) => Result): Result {
    const stored = this.find(runId);
    const host = this.read(runId);
    const result = transition(host, change);
    const head = host.headIfChanged(stored.head);
    if (head === null) return result;

    stored.head = head;
    for (const [key, value] of host.cells.written) stored.cells.set(key, value);
    for (const entry of host.trace) stored.trace.push(entry);
    stored.host = this.hostOf(host.run, stored.cells);
    this.revision++;
    return result;
  }

  private hostOf(run: Run, cells: Stored["cells"]): Host {
    return new Host(run, new Cells(cells, true), this.edition, this.now);
  }

  private find(runId: string): Stored {
    const stored = this.records.get(runId);
    if (!stored) throw new InvoqError("not_found", `there is no run ${JSON.stringify(runId)}; give its whole run_id`);
    return stored;
  }
}
