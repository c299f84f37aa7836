// Ids may be shortened to any start that only one of them has.
import { InvoqError } from "../errors.js";
import { calls } from "../host/calls.js";
import type { Host } from "../host/host.js";
import { mayBe, parseId, type Kind } from "../host/ids.js";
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

export function theOnly<Match>([only, another]: Match[], subject: Subject, id: string): Match {
  if (only === undefined) throw notFound(subject, id);
  if (another === undefined) return only;
  throw new InvoqError(
    "invalid_input",
    `more than one ${subject.noun} starts with ${JSON.stringify(id)}; give more of its id`,
  );
}

export async function resolveRun(
  store: Store,
  id: string,
  subject = RUN,
): Promise<{ runId: string; number: number | null }> {
  const parsed = parseId(id);
  if (!parsed) throw notFound(subject, id);
  return { runId: theOnly(await runsStartingWith(store, parsed.runId), subject, id), number: parsed.number };
}

export interface Numbered extends Subject {
  kinds: Kind[];
  /** The numbers that exist in a run. It is given the whole record. */
  numbers: (host: Host) => number[];
}

export const CALL: Numbered = {
  noun: "call",
  list: "runs list",
  kinds: ["call"],
  numbers: ({ cells }) => calls.all(cells).map(({ number }) => number),
};

/** Something numbered within a run. */
export async function resolveWithin(
  store: Store,
  id: string,
  subject: Numbered,
): Promise<{ runId: string; number: number }> {
  if (!mayBe(subject.kinds, id)) throw notFound(subject, id);
  const { runId, number } = await resolveRun(store, id, subject);
  const host = await store.records.read(runId);
  const matching = subject.numbers(host).filter((known) => number === null || known === number);
  return { runId, number: theOnly(matching, subject, id) };
}

export function upTo(count: number): number[] {
  return Array.from({ length: count }, (_, number) => number);
}
