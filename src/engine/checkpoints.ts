// One checkpoint authorises one step. A branch of a parallel group sees its own, and those from before the group.
import { callAbove, note, type At, type Machine } from "./machine.js";
import { amendRecord } from "./records.js";
import type { Checkpoint, Frame } from "./state.js";

export function addCheckpoint(at: At, id: string): void {
  const { state } = at.machine;
  const { lane, step } = at.pass;
  // A spent checkpoint matters only while it is the latest, as a rollback's target.
  state.checkpoints = state.checkpoints.filter((older) => older.valid || older.lane !== lane);
  state.checkpoints.push({ id, lane, valid: true, frame: at.frame.id, step });
  state.counts.checkpoints++;
  note(at, "checkpoint_created", { checkpoint_id: id });
}

/** No rollback reaches past a function's call: the function would go on as if its earlier effects stood. */
function visibleTo(at: At): Checkpoint[] {
  const floor = callAbove(at)?.lane ?? "/";
  return at.machine.state.checkpoints.filter(({ lane }) => at.pass.lane.startsWith(lane) && lane.startsWith(floor));
}

export function latestCheckpoint(at: At): Checkpoint | undefined {
  return visibleTo(at).at(-1);
}

/** False when there is no valid one to spend. */
export function spendCheckpoint(at: At): boolean {
  const checkpoint = visibleTo(at).findLast(({ valid }) => valid);
  if (!checkpoint) return false;
  checkpoint.valid = false;
  amendRecord(at, "approved", { checkpointId: checkpoint.id });
  note(at, "checkpoint_consumed", { checkpoint_id: checkpoint.id });
  return true;
}

/** Time has passed, so what the checkpoints captured may be stale. Returns those that lapsed. */
export function invalidateCheckpoints(machine: Machine, frame: number): Checkpoint[] {
  const lapsed = machine.state.checkpoints.filter(({ valid }) => valid);
  for (const checkpoint of lapsed) checkpoint.valid = false;
  if (lapsed.length > 0) {
    machine.note("checkpoints_invalidated", frame, null, { checkpoint_ids: lapsed.map(({ id }) => id) });
  }
  return lapsed;
}

/** Once a group has joined, later steps see the checkpoints of all its branches. */
export function joinLanes(machine: Machine, frame: Frame): void {
  for (const checkpoint of machine.state.checkpoints) {
    if (checkpoint.lane.startsWith(frame.trail)) checkpoint.lane = frame.lane;
  }
}
