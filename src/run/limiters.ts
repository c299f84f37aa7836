// The name of a limiter: an agent or a handler, and the keys that a step has for its concurrency and its rate limit.
import { digest } from "../util/digest.js";

const SEPARATOR = "\0";

/** It has only digests of the keys, since it outlives the step. */
export function limiterOf(owner: string, slotKey?: string, rateKey?: string): string {
  if (slotKey === undefined && rateKey === undefined) return owner;
  return [owner, ...[slotKey, rateKey].map((key) => (key === undefined ? "" : digest(key).slice(0, 20)))].join(
    SEPARATOR,
  );
}

/** The names under which its slots and its starts are counted. Other limiters may share either. */
export function countersOf(limiter: string): { slots: string; starts: string } {
  const [owner = "", slotKey, rateKey] = limiter.split(SEPARATOR);
  const nameFor = (key?: string): string => (key ? owner + SEPARATOR + key : owner);
  return { slots: nameFor(slotKey), starts: nameFor(rateKey) };
}
