// A recovery loop: which steps start over, and what they lose.
import type { Recovery, Step } from "../language/model.js";
import { absenceInContext } from "./absent.js";
import { deferralsOf, restoreDeferral, supersede, supersedeOrphans } from "./deferral.js";
import { abandon } from "./frames.js";
import { rememberLoop } from "./loop-state.js";
import type { At, Machine } from "./machine.js";
import { mayAct } from "./program.js";
import { failFrame } from "./recovery.js";
import { forgetPasses } from "./restart.js";
import { resolveObject } from "./scope.js";
import { recoveryContexts, stepKey, stores, type Frame } from "./state.js";
import { leave } from "./step.js";

export function loop(at: At, { target, inject }: Extract<Recovery, { kind: "loop" }>): void {
  const { machine, frame, pass, step } = at;
  const { cells } = machine;
  const injected = resolveObject(at, inject);
  if (typeof injected === "string") return failFrame(at, { code: "R402", message: `inject_context is ${injected}` });
  const absence = absenceInContext(at, inject);
  if (absence) return failFrame(at, absence);
  const context = { ...recoveryContexts.find(cells, frame.id), ...injected };
  recoveryContexts.set(cells, frame.id, context);

  if (pass.queued) restoreDeferral(at);
  pass.queued = false;
  leave(at);

  const reached = machine.planOf(frame).workflow.steps.slice(target, frame.cursor);
  const span = reached.filter(({ index, handler }) => !handler && index <= step.index);
  const later = reached.filter(({ index, handler }) => !handler && index > step.index);
  const staysInGroup = span.every(
    ({ parallelGroup }) => parallelGroup !== null && parallelGroup === step.parallelGroup,
  );
  // In list order, a loop inside a group would end before the later siblings began, and they would run once.
  // They must not act twice because they really ran alongside, unless the loop changes what they read.
  const affected = frame.resumed ? [] : staysInGroup ? readersOf(["_recovery", ...storesOf(span)], later) : later;
  const again = new Set([...span, ...affected].map(({ index }) => index));

  // A sibling that is still running beside a step from before its group has to start over too.
  const stopped = frame.passes.filter((other) => !staysInGroup || again.has(other.step));
  for (const other of stopped) abandon(machine.at(frame, other));
  for (const index of again) stores.delete(cells, stepKey(frame.id, index));
  const isSibling = (index: number): boolean =>
    step.parallelGroup !== null && machine.planOf(frame).step(index).parallelGroup === step.parallelGroup;
  const isAskedFor = (index: number): boolean =>
    index === target || index === step.index || (again.has(index) && !isSibling(index));
  forgetPasses(frame, isAskedFor);
  rememberLoop(at, target, context, isAskedFor);
  const superseded = deferralsOf(machine, frame).filter(({ step, reentering }) => again.has(step) && !reentering);
  supersede(machine, superseded, "a recovery loop ran the step again");
  supersedeOrphans(machine, frame.trail, "a recovery loop ran its invoke step again");

  if (frame.resumed || staysInGroup) return addToWork(frame, [...again, ...stopped.map(({ step }) => step)]);
  frame.work = [];
  frame.cursor = target;
}

/** Those of the steps that have ended, and the later ones that read them and change nothing. For a resumed frame. */
export function runAgain({ cells, program }: Machine, frame: Frame, steps: Step[]): void {
  const hasOutput = ({ index }: Step): boolean => cells.has(stores.key(stepKey(frame.id, index)));
  const ended = steps.filter(hasOutput);
  if (ended.length === 0) return;
  const { steps: all } = program.get(frame.workflow).workflow;
  const readers = readersOf(storesOf(ended), all.filter(onlyReads).filter(hasOutput));
  addToWork(
    frame,
    [...ended, ...readers].map(({ index }) => index),
  );
}

function onlyReads(step: Step): boolean {
  return !mayAct(step) && !step.mutation && !step.wait && step.capability !== "invoke" && !step.handler;
}

function storesOf(steps: Step[]): string[] {
  return steps.map(({ storeAs }) => storeAs);
}

/** Those of the steps that read one of the stores, directly or through each other. */
function readersOf(roots: string[], steps: Step[]): Step[] {
  const changed = new Set(roots);
  return steps.filter(({ reads, storeAs }) => reads.some((root) => changed.has(root)) && changed.add(storeAs));
}

/** Keeps the list in step order, with a deferred handler last. */
function addToWork(frame: Frame, steps: number[]): void {
  const rank = (index: number): number => (index === frame.escalation?.handler ? frame.cursor : index);
  frame.work = [...new Set([...steps, ...frame.work])].sort((a, b) => rank(a) - rank(b));
}
