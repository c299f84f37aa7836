// Steps that wait in the approval queue, and those that have to wait behind them.
import type { Step } from "../language/model.js";
import { precedes } from "../language/ontology.js";
import { dropFrames, removePass } from "./frames.js";
import { isConcurrent, note, type At, type Machine } from "./machine.js";
import { isEffect } from "./program.js";
import { supersedeRecord, writeRecord } from "./records.js";
import type { Deferral, Frame, Trail } from "./state.js";

const REACHES_OUT = new Set(["invoke", "delegate", "synchronize", "rollback"]);

export function deferralsOf({ state }: Machine, frame: Frame): Deferral[] {
  return state.deferred.filter((deferral) => deferral.frame === frame.id);
}

function insideOf({ state }: Machine, { kept }: Pick<Deferral, "kept">): Deferral[] {
  return kept ? state.deferred.filter(({ trail }) => trail.startsWith(kept.trail)) : [];
}

function mustKeepOrder(step: Step): boolean {
  const pauses = step.wait !== null || step.delayMs !== null || step.approval !== null;
  return pauses || step.requiresCheckpoint || isEffect(step) || REACHES_OUT.has(step.capability);
}

/** Why the step cannot run ahead of those deferred before it, or null. */
export function reasonToDefer({ machine, frame, step }: At): string | null {
  // Wherever a handler is listed, it comes after all other steps.
  const isEarlier = (index: number): boolean => index < step.index && index !== frame.escalation?.handler;
  const earlier = deferralsOf(machine, frame).filter((deferral) => step.handler || isEarlier(deferral.step));
  frame.ranAhead = frame.ranAhead.filter((index) => index !== step.index);
  if (earlier.length === 0) return null;

  const read = earlier.find(({ storeAs }) => step.reads.includes(storeAs));
  if (read) return `it reads '${read.storeAs}', which was deferred`;
  if (step.handler || step.afterDeferral === "run") return null;

  // Branches that really run at once have no order to keep.
  const isSibling = (index: number): boolean => machine.planOf(frame).step(index).parallelGroup === step.parallelGroup;
  const ordered = isConcurrent(machine, step) ? earlier.filter((deferral) => !isSibling(deferral.step)) : earlier;
  const [first] = ordered;
  if (!first) return null;
  if (mustKeepOrder(step)) return `it may not run ahead of '${first.storeAs}', which was deferred`;
  const before = ordered.flatMap(({ capabilities }) => capabilities).find((id) => precedes(id, step.capability));
  if (before) return `${step.capability} comes after ${before}, which was deferred`;
  frame.ranAhead.push(step.index);
  return null;
}

/** @param seal Given when the step is put to an approver, rather than waiting behind another. */
export function defer(at: At, reason: string, seal: string | null = null): void {
  const { frame, pass, step } = at;
  if (step.approval && seal === null && pass.child === undefined) writeRecord(at, { status: "planned", reason });
  note(at, "step_deferred", { reason, capability: step.capability });
  removePass(frame, pass);
  delete pass.stopped;
  list(at, { reason, seal, kept: pass.child === undefined ? null : pass, reentering: false });
}

/** Puts back a queued action that a resumption took up and did not finish with. */
export function restoreDeferral(at: At): void {
  list(at, { reason: "the resumption did not finish it", seal: null, kept: null, reentering: true });
}

function list(at: At, entry: Pick<Deferral, "reason" | "seal" | "kept" | "reentering">): void {
  const { machine, frame, pass, step } = at;
  // What a resumption has yet to reach comes later in the workflow, and stays later in the list.
  const { deferred } = machine.state;
  const unreached = deferred.findIndex(({ reentering }) => reentering);
  deferred.splice(unreached < 0 ? deferred.length : unreached, 0, {
    ...entry,
    frame: frame.id,
    path: frame.path,
    trail: frame.trail,
    step: step.index,
    storeAs: step.storeAs,
    capabilities: [
      ...new Set([step.capability, ...insideOf(machine, entry).flatMap(({ capabilities }) => capabilities)]),
    ],
    record: entry.kept ? null : (pass.record ?? null),
  });
}

export function takeDeferral(machine: Machine, frame: Frame, step: number): Deferral | undefined {
  const taken = deferralsOf(machine, frame).find((deferral) => deferral.step === step);
  if (taken) machine.state.deferred = machine.state.deferred.filter((deferral) => deferral !== taken);
  return taken;
}

/** Takes steps out of the queue for good, with all that their nested runs queued. */
export function supersede(machine: Machine, deferrals: Deferral[], why: string): void {
  const gone = new Set(deferrals.flatMap((deferral) => [deferral, ...insideOf(machine, deferral)]));
  machine.state.deferred = machine.state.deferred.filter((deferral) => !gone.has(deferral));
  for (const { record, kept } of gone) {
    if (record !== null) supersedeRecord(machine, record, why);
    if (kept) dropFrames(machine, kept.trail);
  }
}

/** Supersedes what was queued by nested runs inside the trail that have since failed. */
export function supersedeOrphans(machine: Machine, trail: Trail, why: string): void {
  const { deferred } = machine.state;
  const orphans = deferred.filter((deferral) => deferral.trail.startsWith(trail) && !machine.frame(deferral.frame));
  supersede(machine, orphans, why);
}
