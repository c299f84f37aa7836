// The commits that store a run's record: its head, its cells and its trace.
import type { RunContext } from "../../run/context.js";
import { chunks } from "../../util/arrays.js";
import type { Commit, Guard, RunStore, Write } from "../run-store.js";
import { headChanges } from "./head-log.js";
import { bytesWritten, DELETED, isDueForPacking, isPackable, packingWrites } from "./packing.js";
import { rememberLog } from "./read.js";
import { heads, unstored, type Snapshot } from "./snapshot.js";

export interface Recording extends Commit {
  revision: NonNullable<Commit["revision"]>;
  /** Once that is committed, this brings the snapshot up to date. */
  onCommitted(): void;
}

/** What a change has made of the snapshot. */
export function recordOf(store: RunStore, ctx: RunContext, snapshot = unstored(), packing?: Write[]): Recording {
  const { keys, codec, ids } = store;
  const { run, cells, trace } = ctx;
  run.bytes += bytesWritten(ctx);
  const revision = { key: keys.run(run.id), from: snapshot.rev, to: ids.token() };
  const head = JSON.stringify(run);
  const { log, set, deleted } = headChanges(codec, packing ? unstored() : snapshot, revision.to, head);
  for (const [name, value] of packing ? [] : cells.written) {
    if (value !== null) set.push(name, codec.encode(value));
    else if (run.packed && isPackable(name)) set.push(name, DELETED);
    else deleted.push(name);
  }
  const entries = packing ? [] : trace.map((entry) => codec.encode(JSON.stringify(entry)));
  const writes = [
    ...(packing ?? []),
    ...inBatches("HSET", revision.key, ["rev", revision.to, ...set]),
    ...inBatches("HDEL", revision.key, deleted),
    ...inBatches("RPUSH", keys.trace(run.id), entries),
  ];
  const onCommitted = (): void => {
    Object.assign(snapshot, { rev: revision.to, head, log });
    cells.written.forEach((value, name) => snapshot.cells.set(name, value));
    rememberLog(store, run.id, log);
  };
  return { revision, writes, onCommitted };
}

/** The same, but a run that has just closed is packed. */
export async function packedRecordOf(store: RunStore, ctx: RunContext, snapshot: Snapshot): Promise<Recording> {
  const packing = isDueForPacking(ctx) ? await packingWrites(store, ctx) : undefined;
  if (packing) ctx.run.packed = true;
  return recordOf(store, ctx, snapshot, packing);
}

/** For the commit of another run. */
export function unchanged({ keys }: RunStore, runId: string, { rev }: Snapshot): Guard {
  return { read: ["HGET", keys.run(runId), "rev"], expected: rev };
}

/** Bars retries and rollbacks. It begins by removing, so that a full Redis takes it. */
export function markingDeleted({ keys, codec, ids }: RunStore, snapshot: Snapshot): Commit {
  const run = { ...heads.parse(snapshot.head), deleting: true };
  const revision = { key: keys.run(run.id), from: snapshot.rev, to: ids.token() };
  const { set, deleted } = headChanges(codec, snapshot, revision.to, JSON.stringify(run));
  const writes = inBatches("HDEL", revision.key, ["", ...deleted]);
  return { revision, writes: [...writes, ["HSET", revision.key, "rev", revision.to, ...set]] };
}

export function deletion({ keys, ids }: RunStore, runId: string, { rev }: Snapshot): Commit {
  const revision = { key: keys.run(runId), from: rev, to: ids.token() };
  return { revision, writes: [["UNLINK", revision.key, keys.trace(runId)]] };
}

/** Lua unpacks only so many values at once, so a long command is cut into several. Pairs stay together. */
function inBatches(name: Write[0], key: string, args: string[]): Write[] {
  return chunks(args, 1000).map((batch) => [name, key, ...batch]);
}
