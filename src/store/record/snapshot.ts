import { upgradeHead } from "../../migrations/record.js";
import type { Run } from "../../run/run.js";
import { applyPatch, type Patch } from "../../util/patch.js";
import { Stored } from "../codec.js";

const heads = new Stored<Run>();
const patches = new Stored<Patch[]>();

/** Up to this size, reading and caching all of a record costs less than asking for what is missing. */
export function isSmall({ bytes }: Run): boolean {
  return bytes <= 16 * 1024;
}

/** A run's record at one revision: its head, and as many of its cells as have been asked for. All are decoded. */
export interface Snapshot {
  /** Empty for a run that is not stored yet. */
  rev: string;
  /** Read it with `headOf`. */
  head: string;
  /** What has changed in a small head since it was last written whole. */
  patch?: string | undefined;
  /** Set once this process has written the record. It then has the parsed `head`, to make patches against. */
  written?: { head?: unknown };
  /** Set if the head is large, and so is stored as a base and its deltas. */
  log?: HeadLog | undefined;
  /** Null is a cell that is absent, and undefined one that is there but has not been read. */
  cells: Map<string, string | null | undefined>;
  /** `cells` names every cell that there is. */
  isListed: boolean;
  /** The entries of its trace, if this process has them all. */
  trace?: string[] | undefined;
  /** The catalog version that was current when it was read, for a run that has yet to start. */
  current: string | null;
}

export interface HeadLog {
  rev: string;
  head: string;
  /** The revision of the base, and how many deltas lead from that to `rev`. */
  base: string;
  count: number;
  bytes: number;
}

export function unstored(): Snapshot {
  return { rev: "", head: "", cells: new Map(), isListed: true, current: null };
}

/** A copy of its own. */
export function headOf({ head, patch }: Snapshot): Run {
  const run = heads.parse(head);
  if (patch !== undefined) applyPatch(run, patches.parse(patch));
  return upgradeHead(run);
}
