// A member of a parallel group may start over because of a sibling's rollback or loop. The workflow never asked for its
// effects twice, so each frame remembers the passes that a member has had, and the host looks at what they left.
import { resolveReference } from "../language/resolve.js";
import { digest } from "../util/digest.js";
import type { JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import { inputsOf, type At } from "./machine.js";
import { mayAct } from "./program.js";
import { routeOf } from "./routes.js";
import { scopeOf } from "./scope.js";
import type { Frame, Trail } from "./state.js";

/** By route: the last output of a wait or a for-each, which no effect holds. An event is not sent a second time. */
const lastOutputs = new Table<{ trail: Trail; terms: string; output: JsonObject }>("last-output");

export function rememberPass({ frame, step, pass }: At): void {
  if (step.parallelGroup === null || !(mayAct(step) || step.wait || step.capability === "invoke")) return;
  const trails = new Set(frame.trails?.[step.index]).add(pass.trail);
  frame.trails = { ...frame.trails, [step.index]: [...trails] };
}

/** For steps that the workflow itself asks to run again, and those that the run has left behind. */
export function forgetPasses(frame: Frame, applies: (step: number) => boolean): void {
  if (!frame.trails) return;
  const kept = Object.entries(frame.trails).filter(([step]) => !applies(Number(step)));
  if (kept.length > 0) frame.trails = Object.fromEntries(kept);
  else delete frame.trails;
}

/** Those of the step, and of each `invoke` above it. */
export function earlierPasses({ machine, frame, step, pass }: At): Trail[] {
  const own = frame.trails?.[step.index]?.filter((trail) => trail !== pass.trail) ?? [];
  const caller = machine.callerOf(frame);
  return caller ? [...own, ...earlierPasses(caller)] : own;
}

export function rememberOutput(at: At, output: JsonObject): void {
  if (!(at.step.wait || at.step.forEach) || !isInGroup(at)) return;
  lastOutputs.set(at.machine.cells, routeOf(at), { trail: at.pass.trail, terms: termsOf(at), output });
}

/** The output that a wait or a for-each had before a sibling made it start over, if it is asked the same again. */
export function earlierOutput(at: At): JsonObject | undefined {
  const trails = earlierPasses(at);
  const last = trails.length > 0 ? lastOutputs.find(at.machine.cells, routeOf(at)) : undefined;
  const isEarlier = last && trails.some((trail) => last.trail.startsWith(trail));
  return isEarlier && last.terms === termsOf(at) ? last.output : undefined;
}

function isInGroup({ machine, frame, step }: At): boolean {
  if (step.parallelGroup !== null) return true;
  const caller = machine.callerOf(frame);
  return caller !== undefined && isInGroup(caller);
}

/** A digest of what the step asks for. */
export function termsOf(at: At): string {
  const correlated = at.step.wait?.correlate.map(([, reference]) => resolveReference(reference, scopeOf(at)));
  return digest([inputsOf(at), correlated ?? null]);
}
