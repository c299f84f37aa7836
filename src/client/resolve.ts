// Ids may be shortened to any start that only one of them has.
import { InvoqError } from "../errors.js";
import type { Host } from "../host/host.js";
import { parseId } from "../host/ids.js";
import { runsStartingWith } from "../store/lists.js";
import type { Store } from "../store/store.js";

export interface Subject {
  noun: string;
  /** The command that lists them. */
  list: string;
}

export const RUN: Subject = { noun: "run", list: "runs list" };

export function notFound({ noun, list }: Subject, id: string): InvoqError {
  return new InvoqError("not_found", `there is no ${noun} ${JSON.stringify(id)}; see "invoq ${list}"`);
}

function ambiguous({ noun }: Subject, id: string): InvoqError {
  return new InvoqError(
    "invalid_input",
    `more than one ${noun} starts with ${JSON.stringify(id)}; give more of its id`,
  );
}

export async function resolveRun(
  store: Store,
  id: string,
  subject = RUN,
): Promise<{ runId: string; number: number | null }> {
  const parsed = parseId(id);
  const [runId, another] = parsed ? await runsStartingWith(store, parsed.runId) : [];
  if (!parsed || runId === undefined) throw notFound(subject, id);
  if (another !== undefined) throw ambiguous(subject, id);
  return { runId, number: parsed.number };
}

export interface Numbered extends Subject {
  /** The numbers that exist in a run. It is given the whole record. */
  numbers: (host: Host) => number[];
}

/** Something numbered within a run. */
export async function resolveWithin(
  store: Store,
  id: string,
  subject: Numbered,
): Promise<{ runId: string; number: number }> {
  const { runId, number } = await resolveRun(store, id, subject);
  const host = await store.records.read(runId);
  const [only, another] = subject.numbers(host).filter((known) => number === null || known === number);
  if (only === undefined) throw notFound(subject, id);
  if (another !== undefined) throw ambiguous(subject, id);
  return { runId, number: only };
}

export function upTo(count: number): number[] {
  return Array.from({ length: count }, (_, number) => number);
}
