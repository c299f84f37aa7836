// The writes that store a run's record itself: its head, its cells and its trace.
import type { RunContext } from "../../run/context.js";
import type { Keys } from "../keys.js";
import type { Write } from "../run-store.js";
import { DELETED, isPackable } from "./packing.js";

export interface Recorded {
  head: string;
  /** The new entries. */
  trace: string[];
  writes: Write[];
}

/** @param packing Takes the place of the cells and the trace. */
export function recordOf(
  keys: Keys,
  { run, cells, trace: entries }: RunContext,
  rev: string,
  packing?: Write[],
): Recorded {
  const key = keys.run(run.id);
  if (packing) {
    const head = JSON.stringify(Object.assign(run, { packed: true }));
    return { head, trace: [], writes: [...packing, ["HSET", key, "rev", rev, "head", head]] };
  }
  const trace = entries.map((entry) => JSON.stringify(entry));
  const [set, deleted]: [string[], string[]] = [[], []];
  cells.written.forEach((value, name) => {
    if (value !== null || (run.packed && isPackable(name))) set.push(name, value ?? DELETED);
    else deleted.push(name);
  });
  const head = JSON.stringify(run);
  const writes = [
    ...inBatches("HSET", key, ["rev", rev, "head", head, ...set]),
    ...inBatches("HDEL", key, deleted),
    ...inBatches("RPUSH", keys.trace(run.id), trace),
  ];
  return { head, trace, writes };
}

/** Adds what the change has written to the run's `bytes`. */
export function countBytes({ run, cells, trace }: RunContext): void {
  if (run.bytes === undefined) return;
  // Only progress makes an entry much longer than the others.
  let bytes = trace.reduce(
    (sum, { kind, detail }) => sum + (kind === "progress" ? JSON.stringify(detail).length : 0) + 100,
    0,
  );
  for (const value of cells.written.values()) bytes += value?.length ?? 0;
  run.bytes += bytes;
}

/** Lua unpacks only so many values at once, so a long command is cut into several. Pairs stay together. */
function inBatches(name: Write[0], key: string, args: string[]): Write[] {
  const writes: Write[] = [];
  for (let from = 0; from < args.length; from += 1000) writes.push([name, key, ...args.slice(from, from + 1000)]);
  return writes;
}
