// A caller's id is reserved for one run, and for what that run was asked to do.
import { InvoqError } from "../errors.js";
import { digest } from "../util/digest.js";
import type { Invocation } from "./lifecycle.js";

export function reservationOf(runId: string, { workflow, input }: Invocation): string {
  return `${runId} ${digest([workflow, input]).slice(0, 32)}`;
}

export function runOf(reservation: string): string {
  return reservation.slice(0, reservation.indexOf(" "));
}

/** Throws if that run was asked for something else. */
export function runReserved(reservation: string, invocation: Invocation): string {
  const runId = runOf(reservation);
  if (reservation === reservationOf(runId, invocation)) return runId;
  const taken = `the id ${JSON.stringify(invocation.key)} belongs to ${runId}`;
  throw new InvoqError("conflict", `${taken}, which has another workflow or input; use a new id`);
}
