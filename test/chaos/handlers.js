// Loaded into the workers: the capabilities of the crash round, with the defects of their release.
import { z } from "zod";
import { remoteHandlers } from "../support/remote-handlers.js";

/** Gives a handler a `reconcile`, which asks the ledger about its idempotency key. */
export function reconciling(handler, ledgerUrl, StepError) {
  const [status] = remoteHandlers(ledgerUrl, { [`status ${handler.id}`]: {} }, StepError);
  return { ...handler, reconcile: ({ input }, ctx) => status.run(input, ctx) };
}

export function handlersOf(ledgerUrl, capabilities, StepError, defects) {
  return remoteHandlers(ledgerUrl, capabilities, StepError).map((handler) => {
    const { id, mutation, idempotent, run } = handler;
    const currency = defects.includes("field") ? z.string() : z.string().optional();
    const isGated = id === "stamp" && defects.includes("flag");
    return {
      ...(mutation && !idempotent ? reconciling(handler, ledgerUrl, StepError) : handler),
      ...(["charge", "pay"].includes(id) && { input: z.object({ tag: z.string(), currency }) }),
      ...(isGated && { requiresApproval: true, run: (input, ctx) => run({ ...input, isGated }, ctx) }),
    };
  });
}
