// The runs that this process has just moved on. Their next step mostly comes here too, and then needs no read.
import { Cells } from "../../engine/cells.js";
import type { CatalogVersion } from "../../run/catalog.js";
import { RunContext } from "../../run/context.js";
import type { Run } from "../../run/run.js";
import type { Clock } from "../clock.js";
import type { Snapshot } from "./view.js";

const MOST_RUNS = 1000;
const MOST_CELLS = 16;
const LARGEST_CELL = 2048;
const FRESH_MS = 1000;

export interface Kept {
  snapshot: Snapshot;
  run: Run;
  catalogVersion: CatalogVersion;
  /** Whoever made the last change is done with `run`, so the next may rewrite it rather than parse the head again. */
  reusable: boolean;
}

export class Recent {
  // V8 holds on to a Map's deleted values until its next full collection, so each is in a box that can be emptied.
  private readonly runs = new Map<string, { kept?: Kept }>();

  /** How often it has been told to `doubt`, so that a change can tell whether that happened meanwhile. */
  withdrawals = 0;

  constructor(private readonly clock: Clock) {}

  keep({ run, catalogVersion }: RunContext, snapshot: Snapshot, reusable: boolean): void {
    const { cells } = snapshot;
    cells.forEach((value, key) => {
      if (cells.size > MOST_CELLS || (value?.length ?? 0) > LARGEST_CELL) cells.delete(key);
    });
    snapshot.whole = false;
    this.runs.set(run.id, { kept: { snapshot, run, catalogVersion, reusable } });
    if (this.runs.size > MOST_RUNS) this.take(this.runs.keys().next().value ?? "");
  }

  /** To try a change on. Its commit shows whether somebody else has changed the run since. */
  take(runId: string): Kept | undefined {
    const box = this.runs.get(runId);
    if (!box) return undefined;
    const { kept } = box;
    box.kept = undefined;
    this.runs.delete(runId);
    return kept;
  }

  /** A task of this run has been withdrawn. Null is any run. */
  doubt(runId: string | null): void {
    this.withdrawals++;
    if (runId === null) this.runs.clear();
    else this.take(runId);
  }

  /** The run as it was a moment ago, only to look at. */
  peek(runId: string): RunContext | undefined {
    const kept = this.runs.get(runId)?.kept;
    if (!kept || this.clock.now() - kept.run.engine.now > FRESH_MS) return undefined;
    return new RunContext(kept.run, new Cells(kept.snapshot.cells, false), kept.catalogVersion, 0);
  }
}
