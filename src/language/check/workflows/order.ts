// The ontology's edges, and the other rules about which step runs before which.
import { CONFLICTS, PREDECESSORS, RECOMMENDED, REQUIRED } from "../../ontology.js";
import type { Context } from "../context.js";
import { areSiblings, runsBefore, type Compiled, type Draft, type Outline, type Placed } from "./outline.js";

export function checkOrder(steps: Compiled[], { outline, routes }: Context): void {
  const ranBefore = ranBeforeIn(outline);
  for (const step of steps) {
    const { capability, block } = step;
    const site = block.at("capability");
    const place = routes.firstEscalator(step) ?? step;
    const required = REQUIRED.get(capability) ?? [];
    for (const prerequisite of required.filter((id) => !ranBefore(id, place))) {
      const fix = `Add a ${prerequisite} step before this one, outside its parallel group if it has one.`;
      site.report("V102", `${capability} requires an earlier ${prerequisite} step.`, fix, { prerequisite });
    }
    if (step.requiresCheckpoint && !required.includes("checkpoint") && !ranBefore("checkpoint", place)) {
      const message = "This step requires a checkpoint, but no checkpoint step runs before it.";
      site.report("F501", message, "Add a checkpoint step before it.");
    }
    const recommended = RECOMMENDED.get(capability);
    if (recommended && !recommended.some((id) => ranBefore(id, place))) {
      const message = `${capability} should come after a step of ${recommended.join(" or ")}.`;
      site.report("W601", message, "Add such a step before this one.");
    }
  }
  checkPredecessors(outline, ranBefore);
  checkConflicts(outline);
}

function checkPredecessors({ byCapability }: Outline, ranBefore: (id: string, step: Placed) => boolean): void {
  for (const [capability, predecessors] of PREDECESSORS) {
    for (const prerequisite of predecessors) {
      if (!byCapability.has(prerequisite) || REQUIRED.get(capability)?.includes(prerequisite)) continue;
      const offender = byCapability.get(capability)?.find((step) => !ranBefore(prerequisite, step));
      const message = `In a workflow that has both, ${prerequisite} must run before ${capability}.`;
      offender?.block
        .at("capability")
        .report("V102", message, `Move a ${prerequisite} step before this one.`, { prerequisite });
    }
  }
}

function checkConflicts({ byCapability }: Outline): void {
  for (const [one, other] of CONFLICTS) {
    const groups = new Set(byCapability.get(one)?.map(({ parallelGroup }) => parallelGroup));
    for (const { parallelGroup, block } of byCapability.get(other) ?? []) {
      if (parallelGroup === null || !groups.delete(parallelGroup)) continue;
      const message = `${one} and ${other} cannot run at the same time, but both are in the group "${parallelGroup}".`;
      block.at("parallel_group").report("F504", message, "Move one of them out of the group.");
    }
  }
}

/** If any step of a capability runs before another, then its first does, or its first outside that one's group. */
function ranBeforeIn({ byCapability }: Outline): (capability: string, step: Placed) => boolean {
  const earliest = new Map<string, Draft[]>();
  for (const [capability, [first, ...others]] of byCapability) {
    if (first) earliest.set(capability, [first, others.find((other) => !areSiblings(first, other)) ?? first]);
  }
  return (capability, step) => earliest.get(capability)?.some((earlier) => runsBefore(earlier, step)) ?? false;
}
