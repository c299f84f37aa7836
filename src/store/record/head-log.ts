// A head that is large, such as that of 500 parallel steps, is stored as a base and the deltas since. So a change writes
// only what it has changed, and a process that knows an earlier revision reads only what others have.
import { applyDelta, createDelta } from "fossil-delta";
import { upTo } from "../../util/arrays.js";
import type { Codec } from "../codec.js";
import { encodeHead } from "./head-text.js";
import type { HeadLog, Snapshot } from "./snapshot.js";

const LARGEST_PLAIN_HEAD = 4096;

export const [BASE, LOG] = ["base", "log"];

export function deltaFields(from: number, count: number): string[] {
  return upTo(count).map((offset) => `delta-${from + offset}`);
}

/** Those of a record's fields that are no cells have no colon. */
export function isCell(field: string): boolean {
  return field.includes(":");
}

/** The fields to set, in pairs, and those to delete. */
export function headChanges(
  codec: Codec,
  { log, rev: from }: Snapshot,
  rev: string,
  head: string,
  isAtRest = false,
): { log?: HeadLog; set: string[]; deleted: string[] } {
  const isLarge = head.length > LARGEST_PLAIN_HEAD;
  if (isLarge && log && log.bytes < head.length) {
    const delta = Buffer.from(createDelta(Buffer.from(log.head), Buffer.from(head))).toString("base64");
    const next = { ...log, rev, head, count: log.count + 1, bytes: log.bytes + delta.length };
    const entry = codec.encode(`${from} ${rev} ${delta}`);
    return { log: next, set: [LOG, `${next.base} ${next.count}`, ...deltaFields(log.count, 1), entry], deleted: [] };
  }
  const deltas = deltaFields(0, log?.count ?? 0);
  if (!isLarge) return { set: ["head", encodeHead(codec, head, isAtRest)], deleted: log ? [BASE, LOG, ...deltas] : [] };
  return {
    log: { rev, head, base: rev, count: 0, bytes: 0 },
    set: [LOG, `${rev} 0`, BASE, codec.encode(head)],
    deleted: ["head", ...deltas],
  };
}

export function parseLog(stored: string): { base: string; count: number } {
  const [base = "", count] = stored.split(" ");
  return { base, count: Number(count) };
}

export function logAtBase(codec: Codec, log: string, head: string): HeadLog {
  const { base } = parseLog(log);
  return { rev: base, head: codec.decode(head), base, count: 0, bytes: 0 };
}

/** As far as the deltas lead on from it. They may be those of another base, or of a history that Redis has lost. */
export function advance(codec: Codec, known: HeadLog, deltas: (string | null | undefined)[]): HeadLog {
  const log = { ...known };
  let bytes: Uint8Array | undefined;
  for (const stored of deltas) {
    const [from, to = "", delta = ""] = stored ? codec.decode(stored).split(" ") : [];
    if (from !== log.rev) break;
    bytes = applyDelta(bytes ?? Buffer.from(log.head), Buffer.from(delta, "base64"));
    Object.assign(log, { rev: to, count: log.count + 1, bytes: log.bytes + delta.length });
  }
  return bytes ? { ...log, head: Buffer.from(bytes).toString() } : known;
}
