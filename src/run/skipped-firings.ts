// Tells people of a run that keeps its schedule from firing.
import type { RunContext } from "./context.js";
import { alertOnce } from "./inbox.js";

/** A run that outlasts a few firings is what `overlap` is for. */
const USUAL_OVERLAP_MS = 3_600_000;

/** A firing has been skipped for this run. Its one alert closes when it ends. */
export function tellOfSkippedFiring(ctx: RunContext): void {
  const { id, engine, parked, createdAt, endedAt } = ctx.run;
  if (endedAt !== null || (!parked && ctx.now - createdAt < USUAL_OVERLAP_MS)) return;
  const why = parked ? "waits for an approval" : "has been in progress for over an hour";
  const message = `The schedule of '${engine.workflow}' is skipping its firings, since its run ${id} ${why}. It fires again once that run has ended or been cancelled.`;
  const cause = ["skipped firings", engine.workflow];
  alertOnce(ctx, { severity: "error", source: "run", message, needs_person: true }, cause, { task: null });
}
