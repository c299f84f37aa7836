// A member of a parallel group may start over because of a mate's rollback or loop. The workflow never asked for its
// effects twice, so each frame remembers the passes that a member has had, and the host looks at what they left.
import type { At } from "./machine.js";
import { mayAct } from "./program.js";
import type { Frame, Trail } from "./state.js";

export function rememberPass({ frame, step, pass }: At): void {
  if (step.parallelGroup === null || !(mayAct(step) || step.capability === "invoke")) return;
  const trails = new Set(frame.trails?.[step.index]).add(pass.trail);
  frame.trails = { ...frame.trails, [step.index]: [...trails] };
}

/** For steps that the workflow itself asks to run again, and those that the run has left behind. */
export function forgetPasses(frame: Frame, applies: (step: number) => boolean): void {
  const kept = Object.entries(frame.trails ?? {}).filter(([step]) => !applies(Number(step)));
  if (kept.length > 0) frame.trails = Object.fromEntries(kept);
  else delete frame.trails;
}

/** Those of the step, and of each `invoke` above it. */
export function earlierPasses({ machine, frame, step, pass }: At): Trail[] {
  const own = frame.trails?.[step.index]?.filter((trail) => trail !== pass.trail) ?? [];
  const caller = machine.callerOf(frame);
  return caller ? [...own, ...earlierPasses(caller)] : own;
}
