import type { Routes } from "../steps/routes.js";
import { areSiblings, runsBefore, type Compiled } from "./outline.js";

/** Warns of each step whose checkpoint will have lapsed, because the run waits after taking it. */
export function warnOfStaleCheckpoints(steps: Compiled[], routes: Routes, waits: (step: Compiled) => boolean): void {
  const byIndex = new Map(steps.map((step) => [step.index, step]));
  const checkpointBefore = latestBefore(steps, ({ capability }) => capability === "checkpoint");
  const waitBefore = latestBefore(steps, waits);

  for (const step of steps.filter(({ requiresCheckpoint }) => requiresCheckpoint)) {
    const escalator = byIndex.get(routes.firstEscalator(step)?.index ?? -1);
    const checkpoint = checkpointBefore.get(escalator ?? step);
    if (!checkpoint) continue;

    const earlier = escalator && waits(escalator) ? escalator : waitBefore.get(escalator ?? step);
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

/** For each step, the last one that `matches` among those that run before it. */
function latestBefore(steps: Compiled[], matches: (step: Compiled) => boolean): Map<Compiled, Compiled | undefined> {
  const found = new Map<Compiled, Compiled | undefined>();
  let latest: Compiled | undefined;
  let latestOutsideItsGroup: Compiled | undefined;
  for (const step of steps) {
    const before = latest && runsBefore(latest, step) ? latest : latestOutsideItsGroup;
    found.set(step, before);
    if (!step.handler && matches(step)) [latest, latestOutsideItsGroup] = [step, before];
  }
  return found;
}
