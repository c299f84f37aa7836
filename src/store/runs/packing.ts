// A closed run is kept for days and seldom read. So the commit that closes it moves its trace, and most of its cells, into
// one compressed field. What is written afterwards, as by a rollback, is stored as usual, and has the last word.
import { deflateRawSync, inflateRawSync } from "node:zlib";
import type { RunContext } from "../../run/context.js";
import { isClosed } from "../../run/run.js";
import type { RunStore, Snapshot, Write } from "../run-store.js";

export const PACKED = "packed";
/** A larger record would hold up the worker, and Redis, at the very end of its run. */
const LARGEST_PACKED = 64 * 1024;
/** Lists read these one by one. They read an effect so only while its undo is open, which has written it anew. */
const KEPT_APART = /^(approval|message|input):/;
/** Setting zlib up for more would take longer than compressing this little. */
const ZLIB = { level: 1, windowBits: 13, memLevel: 5, chunkSize: 2048 };

/** Stands for a cell that has been deleted, and that the packed field may still have. */
export const DELETED = "";

export function isPackable(cell: string): boolean {
  return !KEPT_APART.test(cell);
}

export function isDueForPacking({ run }: RunContext): boolean {
  return !run.packed && (run.bytes ?? Infinity) <= LARGEST_PACKED && isClosed(run);
}

/** All that is to be stored of the run's cells and trace. It holds only if the record is still at that snapshot. */
export async function packingWrites(store: RunStore, ctx: RunContext, snapshot: Snapshot): Promise<Write[]> {
  const [key, traceKey] = [store.keys.run(ctx.run.id), store.keys.trace(ctx.run.id)];
  const [stored, trace] = snapshot.wholeTrace
    ? [snapshot.cells, snapshot.wholeTrace]
    : await Promise.all([store.hash(key).then(Object.entries<string>), store.list(traceKey, 0)]);
  const cells = new Map([...stored, ...ctx.cells.written]);
  const lines = [...trace, ...ctx.trace.map((entry) => JSON.stringify(entry))];
  const apart: string[] = [];
  for (const [name, value] of cells) {
    if (value === null || name === "rev" || name === "head") continue;
    if (isPackable(name)) lines.push(`${JSON.stringify(name)}\t${value}`);
    else apart.push(name, value);
  }
  const packed = deflateRawSync(lines.join("\n"), ZLIB).toString("base64");
  // A hash never gives back the room that it had for more fields. Overwriting comes first, so that a full Redis refuses it all.
  return [
    ["HSET", key, PACKED, ""],
    ["UNLINK", key, traceKey],
    ["HSET", key, PACKED, packed, ...apart],
  ];
}

/** No JSON has a raw tab or line break. A line with a tab is a cell, and any other an entry of the trace. */
export function unpack(packed: string): { cells: Map<string, string>; trace: string[] } {
  const [cells, trace]: [Map<string, string>, string[]] = [new Map<string, string>(), []];
  for (const line of inflateRawSync(Buffer.from(packed, "base64")).toString().split("\n")) {
    const tab = line.indexOf("\t");
    if (tab < 0) trace.push(line);
    else cells.set(String(JSON.parse(line.slice(0, tab))), line.slice(tab + 1));
  }
  return { cells, trace };
}
