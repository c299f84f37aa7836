import type { Attendance, Step } from "../language/model.js";
import { invalidateCheckpoints } from "./checkpoints.js";
import { deferralsOf, supersedeOrphans } from "./deferral.js";
import { drive } from "./frames.js";
import type { Machine } from "./machine.js";
import { mayAct } from "./program.js";
import { ROOT_FRAME, type Checkpoint, type Frame } from "./state.js";

/**
 * Goes on with a run that ended `deferred`.
 * @param attend The records of queued actions to put to a person, whatever the attendance.
 */
export function resume(machine: Machine, attendance: Attendance, attend: number[] = []): void {
  const { state } = machine;
  const root = machine.frame(ROOT_FRAME);
  if (!root || state.ending?.outcome !== "deferred") throw new Error("only a run that ended deferred can be resumed");
  state.ending = null;
  state.attendance = attendance;
  state.attend = attend;
  machine.note("run_resumed", ROOT_FRAME, null, { attendance });

  const lapsed = invalidateCheckpoints(machine, ROOT_FRAME);
  supersedeOrphans(machine, root.trail, "its nested run failed");
  for (const deferral of state.deferred) deferral.reentering = true;
  for (const frame of state.frames) {
    frame.work = workList(machine, frame, lapsed);
    frame.resumed = true;
  }
  // A nested frame stays parked until its `invoke` step is reached again.
  root.parked = false;
  drive(machine);
}

/** The deferred steps, and whatever they read that is stale by now. Built backwards, so that staleness spreads. */
function workList(machine: Machine, frame: Frame, lapsed: Checkpoint[]): number[] {
  const plan = machine.planOf(frame);
  const deferred = new Set(deferralsOf(machine, frame).map(({ step }) => step));
  const ranAhead = new Set(frame.ranAhead);
  const staleCheckpoints = new Set(lapsed.filter((taken) => taken.frame === frame.id).map(({ step }) => step));
  const read = new Set<string>();
  const readToAuthorise = new Set<string>();

  const flow = plan.workflow.steps.filter(({ handler }) => !handler);
  const steps = frame.escalation ? [...flow, plan.step(frame.escalation.handler)] : flow;
  const work = steps.toReversed().filter(({ index, storeAs, capability, reads, requiresCheckpoint }) => {
    const listed =
      deferred.has(index) ||
      (ranAhead.has(index) &&
        (read.has(storeAs) || (capability === "checkpoint" && isTooEarly(flow, index, deferred)))) ||
      (capability === "checkpoint" && staleCheckpoints.has(index) && readToAuthorise.has(storeAs));
    for (const root of listed ? reads : []) {
      read.add(root);
      if (requiresCheckpoint) readToAuthorise.add(root);
    }
    return listed;
  });
  return work.map(({ index }) => index).reverse();
}

/** A rollback to a checkpoint that ran ahead would also undo the deferred steps before it. */
function isTooEarly(steps: Step[], checkpoint: number, deferred: Set<number>): boolean {
  const [before, after] = [
    steps.filter(({ index }) => index < checkpoint),
    steps.filter(({ index }) => index > checkpoint),
  ];
  const rollsBack = ({ capability, gates, failureModes }: Step): boolean =>
    capability === "rollback" || [...gates, ...failureModes].some(({ action }) => action === "rollback");
  // It has to stay before an effect that ran ahead too.
  const coversEffect = after.some((step) => step.afterDeferral === "run" && !deferred.has(step.index) && mayAct(step));
  return before.some(({ index }) => deferred.has(index)) && after.some(rollsBack) && !coversEffect;
}
