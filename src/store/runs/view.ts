// Reads a run's record, or as much of it as a transition has asked for.
import { Cells } from "../../engine/cells.js";
import { InvoqError } from "../../errors.js";
import { RunContext } from "../../run/context.js";
import { heads, type Run } from "../../run/run.js";
import { catalogAt, currentCatalog } from "../admin/catalogs.js";
import type { RunStore, Snapshot } from "../run-store.js";
import { DELETED, PACKED, unpack } from "./packing.js";

/** The whole record, to look at. */
export async function view(store: RunStore, runId: string): Promise<RunContext> {
  return contextOf(store, await readWhole(store, runId));
}

/** Null when there is no such run. */
export async function viewHead(store: RunStore, runId: string): Promise<Run | null> {
  const head = await store.field(store.keys.run(runId), "head");
  return head === null ? null : heads.decode(head);
}

export async function contextOf(store: RunStore, { head, cells, whole, current }: Snapshot): Promise<RunContext> {
  const run = heads.decode(head);
  // A whole record comes without the time and the current version, which only an ended run can do without.
  const latest = whole && (run.endedAt === null || run.version === null) ? await currentCatalog(store) : null;
  const catalogVersion = await catalogAt(store, run.version ?? latest?.version ?? current);
  return new RunContext(run, new Cells(cells, whole), catalogVersion, store.clock.now());
}

export async function readCells(store: RunStore, runId: string, cells: string[], known?: Snapshot): Promise<Snapshot> {
  await store.checkFormat();
  const snapshot = await store.snapshot(runId, cells, known);
  if (!snapshot) throw noSuchRun(runId);
  return snapshot;
}

export async function readWhole(store: RunStore, runId: string): Promise<Snapshot> {
  await store.checkFormat();
  const { rev, head, [PACKED]: packed, ...plain } = await store.hash(store.keys.run(runId));
  if (!rev || !head) throw noSuchRun(runId);
  const cells = packed === undefined ? new Map<string, string>() : unpack(packed).cells;
  for (const [name, value] of Object.entries(plain)) {
    if (value === DELETED) cells.delete(name);
    else cells.set(name, value);
  }
  return { rev, head, cells, whole: true, current: null };
}

function noSuchRun(runId: string): InvoqError {
  return new InvoqError(
    "not_found",
    `there is no run ${runId}; it may have passed its retention, or been erased ("invoq runs list")`,
  );
}
