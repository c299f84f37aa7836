import type { Routes } from "../steps/routes.js";
import { areSiblings, runsBefore, type Compiled } from "./outline.js";

/** Warns of each step whose checkpoint will have lapsed, because the run waits after taking it. */
export function warnOfStaleCheckpoints(steps: Compiled[], routes: Routes, waits: (step: Compiled) => boolean): void {
  const byIndex = new Map(steps.map((step) => [step.index, step]));
  const checkpoints = steps.filter(({ capability }) => capability === "checkpoint");
  const waiting = steps.filter((step) => !step.handler && waits(step));

  for (const step of steps.filter(({ requiresCheckpoint }) => requiresCheckpoint)) {
    const escalator = byIndex.get(routes.firstEscalator(step)?.index ?? -1);
    const isBefore = (other: Compiled): boolean => runsBefore(other, escalator ?? step);
    const checkpoint = checkpoints.findLast(isBefore);
    if (!checkpoint) continue;

    const earlier = escalator && waits(escalator) ? escalator : waiting.findLast(isBefore);
    const between = earlier && (earlier.index > checkpoint.index || areSiblings(earlier, checkpoint));
    const culprit = waitsBeforeActing(step) ? step : between ? earlier : undefined;
    if (!culprit) continue;
    const message = `The checkpoint "${checkpoint.storeAs}" lapses while "${culprit.storeAs}" waits, so it cannot cover this step.`;
    step.block
      .at("capability")
      .report("W608", message, "Take a checkpoint after the wait.", { wait_step: culprit.index });
  }
}

function waitsBeforeActing({ delayMs, wait, capability }: Compiled): boolean {
  return delayMs !== null || (wait !== null && capability !== "delegate");
}
