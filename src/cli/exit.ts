import { InvoqError } from "../errors.js";
import type { RunDocument } from "../run/documents/run.js";

export const EXIT = { done: 0, failed: 1, badInput: 2, needsPerson: 3, noRedis: 4 };

export function exitCodeOf(error: unknown): number {
  if (!(error instanceof InvoqError) || error.code === "invalid_catalog") return EXIT.failed;
  return error.code === "unavailable" ? EXIT.noRedis : EXIT.badInput;
}

/** For a run that has settled. */
export function exitCodeOfRun({ status, parked }: RunDocument): number {
  if (parked || status === "suspended") return EXIT.needsPerson;
  return status === "completed" ? EXIT.done : EXIT.failed;
}
