// The recheck that follows an approval. To ask again, the steps that read the source run again on its new output, and so
// does the gated step: what is shown is then what is acted on, and every condition and gate has seen it.
import { evaluate } from "../language/evaluate.js";
import type { Approval, Condition, Step } from "../language/model.js";
import {
  inputReferencesOf,
  referencesIn,
  resolveReference,
  resolveTemplate,
  type Lookup,
} from "../language/resolve.js";
import { equal, isObject, member, type Json } from "../util/json.js";
import type { HostError } from "./actions.js";
import { poseQuestion, questionOf, request } from "./approval.js";
import { Table } from "./cells.js";
import { deferralsOf } from "./deferral.js";
import type { Fault } from "./faults.js";
import { closeFrame } from "./frames.js";
import { ITEMS } from "./invoke.js";
import { note, stepKeyOf, type At } from "./machine.js";
import { mayAct } from "./program.js";
import { amendRecord } from "./records.js";
import { lookupIn, scopeOf } from "./scope.js";
import { stepInputs, stepKey, stores } from "./state.js";
import { fail, leave, secureCheckpoint } from "./step.js";

interface Change {
  /** For the source step: what the recheck has read. */
  output?: Json;
  /** For the gated step: what it was approved for, and the steps that have read that and cannot run again. */
  previous?: Json;
  kept?: number[];
}

/** By `stepKey`, while the step is among its frame's `rerunning`. */
const changes = new Table<Change>("change");

const RUNS_ONCE = new Set(["invoke", "checkpoint", "rollback", "audit", "persist"]);

export function failRecheck(at: At, error: HostError): void {
  const message = `what was approved could not be checked again: ${error.message}`;
  fail(at, { code: "F502", message, reason: error.reason ?? "recheck_failed" });
}

/** @param output The source step's. A host that gives none has the step asked again as it is, as the standard says. */
export function compareSource(at: At, approval: Approval, current: Json, output?: Json): void {
  const { machine, frame, pass } = at;
  const { recheck } = approval;
  if (!recheck) return secureCheckpoint(at);
  const source = output === undefined ? undefined : machine.planOf(frame).producerOf(recheck.source.root);
  const version = (value: Json): Json => (recheck.compare === "version" ? member(value, "version") : value);
  const known = [questionOf(at).baseline, ...(source ? [resolveReference(recheck.source, scopeOf(at))] : [])];
  const previous = known.find((value) => !equal(version(value), version(current)));
  note(at, "recheck", { changed: previous !== undefined });
  if (previous === undefined) return secureCheckpoint(at);

  const fault = { code: "F502", message: `${recheck.source.text} changed after approval`, reason: "source_changed" };
  amendRecord(at, "approved", { status: "expired", reason: fault.message, fault });
  switch (recheck.onChange) {
    case "stop":
      return fail(at, fault);
    case "replan":
      leave(at);
      return closeFrame(machine, frame, { outcome: "replan_required", cause: null, ended: null });
    case "reask":
      if (source) return rerunFrom(at, source, output ?? null, previous);
      if (!pass.queued) delete pass.record;
      poseQuestion(at, approval, current, previous);
      return request(at, approval, pass.approver ?? "human");
  }
}

function rerunFrom(at: At, source: Step, output: Json, previous: Json): void {
  const { machine, frame, step: gated } = at;
  const { cells } = machine;
  const [rerun, kept]: [Step[], Step[]] = [[source], []];
  const waiting = new Set([...frame.work, ...deferralsOf(machine, frame).map(({ step }) => step)]);
  for (const step of machine.planOf(frame).workflow.steps.slice(source.index + 1)) {
    if (step === gated || step.handler || waiting.has(step.index)) continue;
    if (!rerun.some(({ storeAs }) => step.reads.includes(storeAs))) continue;
    const hasRun = stores.find(cells, stepKey(frame.id, step.index)) !== undefined;
    if (frame.passes.some((pass) => pass.step === step.index)) {
      if (step.approval?.recheck?.source.root !== source.storeAs) kept.push(step);
    } else if (hasRun && (mayAct(step) || step.wait || RUNS_ONCE.has(step.capability))) kept.push(step);
    // One that was skipped may be wanted now. An escalation has left those behind that it never reached.
    else if (hasRun || (step.index < gated.index && !gated.handler)) rerun.push(step);
  }
  note(at, "step_abandoned");
  leave(at);
  changes.set(cells, stepKey(frame.id, source.index), { output });
  changes.set(cells, stepKeyOf(at), {
    previous,
    kept: kept.map(({ index }) => index),
  });
  const order = ({ handler, index }: Step): number => (handler ? Infinity : index);
  const steps = [...rerun, gated].sort((a, b) => order(a) - order(b)).map(({ index }) => index);
  frame.rerunning = [...new Set([...steps, ...(frame.rerunning ?? [])])];
  frame.work = [...new Set([...steps, ...frame.work])];
}

export function isRerunning({ frame, step }: At): boolean {
  return frame.rerunning?.includes(step.index) ?? false;
}

export function changeFor(at: At): Change | undefined {
  return isRerunning(at) ? changes.find(at.machine.cells, stepKeyOf(at)) : undefined;
}

export function endRerun(at: At): void {
  if (!isRerunning(at)) return;
  changes.delete(at.machine.cells, stepKeyOf(at));
  at.frame.rerunning &&= at.frame.rerunning.filter((index) => index !== at.step.index);
}

/** Set if a step that cannot run again would now be stopped, or has given others what it made of the old value. */
export function faultOfChange({ machine, frame }: At, { kept = [] }: Change): Fault | undefined {
  const plan = machine.planOf(frame);
  const { steps, result } = plan.workflow;
  const passedOn = [...steps.flatMap(inputReferencesOf), ...(result ? referencesIn(result) : [])];
  const isOutdated = (step: Step): boolean => {
    const lookup = lookupIn(machine.cells, plan, frame.id, step.index);
    const is = (wanted: boolean, { expression }: Condition): boolean =>
      equal({ ...evaluate(expression, lookup) }, { value: wanted });
    if (step.condition && !is(true, step.condition)) return true;
    if (step.gates.some(({ action, when }) => action !== "warn" && !is(false, when))) return true;
    const inputs = stepInputs.find(machine.cells, stepKey(frame.id, step.index)) ?? null;
    return passedOn.some(({ root }) => root === step.storeAs) && !equal(inputs, withItems(step, lookup));
  };
  const outdated = kept.map((index) => plan.step(index)).find(isOutdated);
  if (!outdated) return undefined;
  const message = `its source changed after approval, and step '${outdated.storeAs}' has used the old value and cannot run again`;
  return { code: "F502", message, reason: "source_changed" };
}

function withItems({ bindings, forEach }: Step, lookup: Lookup): Json {
  const inputs = resolveTemplate(bindings, lookup);
  return forEach && isObject(inputs) ? { ...inputs, [ITEMS]: resolveTemplate(forEach.items, lookup) } : inputs;
}
