// Brings an instance up to date with its frame's history, and holds its calls against those that are recorded.
import { Cells } from "../engine/cells.js";
import { flowCalls, flowOutcomes, isWait, patchesUsed, type FlowCall } from "../engine/history.js";
import { frameInputs, ROOT_FRAME, rowsOf, stepInputs, stepKey, stores, type CodeFrame } from "../engine/state.js";
import type { Turn } from "../run/workflow-tasks.js";
import { differences } from "../util/difference.js";
import { isDefect } from "./defects.js";
import { failureFor } from "./errors.js";
import type { Call, Instance } from "./instance.js";
import type { Open } from "./open.js";
import { isInRace } from "./scopes.js";

/** The first call on which the code and the record disagree. */
export interface Mismatch {
  instance: Instance;
  index: number;
  made: Call | undefined;
  recorded: (Pick<Call, "call"> & Partial<Call>) | undefined;
}

/** Nothing of a turn that has met a bug is recorded, so that mended code can take it anew. */
export interface Defect {
  error: unknown;
}

/** It asks for all its cells before it moves the instance. Null if the code matches. */
export async function replay(instance: Instance, cells: Cells, { id, history }: CodeFrame): Promise<Mismatch | null> {
  const [firstCall, firstOutcome] = [instance.recorded, Math.max(instance.seen, 0)];
  const calls = rowsOf(flowCalls, cells, id, firstCall, history.calls);
  const outcomes = rowsOf(flowOutcomes, cells, id, firstOutcome, history.outcomes);
  const outputs = stores.findAll(
    cells,
    outcomes.map(({ call }) => stepKey(id, call)),
  );
  instance.patches.follow(history, history.isPatched && patchesUsed.get(cells, id));
  if (instance.seen < 0) await instance.start(frameInputs.get(cells, id), id !== ROOT_FRAME);

  const compare = (): Mismatch | null => {
    const upTo = Math.min(instance.seen, history.seen);
    const ifDue = <Entry extends Pick<Call, "call">>(entry: Entry | undefined): Entry | undefined =>
      entry && entry.call.after <= upTo ? entry : undefined;
    for (; ; instance.calls.shift(), instance.recorded++) {
      const call = calls[instance.recorded - firstCall];
      const [made, recorded] = [ifDue(instance.calls[0]), ifDue(call && { call })];
      const mismatch = { instance, index: instance.recorded, made, recorded };
      // The code that made the record did not throw here, or the run would have ended.
      if (!made && !recorded) return instance.fault && instance.fault.after <= upTo ? mismatch : null;
      if (!isSame(made, recorded)) return mismatch;
    }
  };
  const setAside = new Set(calls.map(({ replaces }) => replaces));
  for (const [offset, outcome] of outcomes.entries()) {
    const mismatch = compare();
    if (mismatch) return mismatch;
    await instance.tell(outcome, outputs[offset], setAside.has(outcome.call));
  }
  return compare();
}

/** Options, such as a timeout, may change: the record keeps those that its calls were made with. */
export function isSame(one: Pick<Call, "call"> | undefined, other: Pick<Call, "call"> | undefined): boolean {
  const termsOf = ({ key, within, replaces, step }: FlowCall): string =>
    `${key} ${within ?? ""} ${replaces ?? ""} ${step.storeAs}`;
  return one !== undefined && other !== undefined && termsOf(one.call) === termsOf(other.call);
}

/** What follows from all that the instance has been told. It may be of no use afterwards. */
export async function endTurn(instance: Instance, frame: CodeFrame): Promise<Turn | Defect> {
  instance.checkNotStuck();
  const isNew = ({ after }: { after: number }): boolean => after > frame.history.seen;
  instance.progress = instance.progress.filter(isNew);
  instance.findings = instance.findings.filter(isNew);
  const transactions = instance.scopes.openTransactions;
  const turn = {
    calls: [...instance.calls],
    progress: instance.progress.map(({ value }) => value),
    findings: instance.findings.map(({ value }) => value),
    transactions: transactions.length > 0 ? transactions : undefined,
    defaults: instance.origin.defaults,
    races: racesOf(instance),
    patches: instance.patches.used,
    receiving: instance.awaited.flatMap(({ index, again }) => (again?.types ? { index, types: again.types } : [])),
  };
  const failed = (error: unknown): Turn | Defect => {
    if (isDefect(error)) return { error };
    const failure = failureFor(error, frame.workflow, instance.thrown);
    return { ...turn, ending: { failure: { ...failure, transaction: instance.scopes.transactionOf(error) } } };
  };
  for (const [call, error] of instance.scopes.undosOfDefects) if (call >= frame.history.calls) return { error };
  if (instance.fault) return failed(instance.fault.error);
  if (!instance.returned) return turn;
  const { awaited } = instance;
  const isLost = ({ index }: Open): boolean => turn.races?.lost.includes(index) ?? false;
  if (!awaited.every((call) => isWait(call) || isLost(call))) return turn;

  const errors = instance.unheard;
  if (errors.length > 0) return failed(errors[0]);
  // A sleep or a wait that leads to no call need not be waited for.
  await instance.timeOut(awaited.filter((call) => call.kind === "sleep" || !isLost(call)));
  if (instance.calls.length > turn.calls.length) return turn;
  const { continuation, returned } = instance;
  if (!awaited.every(isWait)) return { ...turn, continuation, returned };
  return { ...turn, continuation, transactions: instance.scopes.openTransactions, ending: returned };
}

function racesOf(instance: Instance): Turn["races"] {
  const { awaited, races, returned } = instance;
  const inBranches = awaited.filter(({ scope, promise }) => [scope, ...promise.waiters].some(isInRace));
  // A function that has returned takes no more messages, so that they are left for the next run or for people.
  const losers = [...races.lost, ...awaited.filter(({ kind }) => returned && kind === "receive")];
  if (races.isEmpty && inBranches.length + losers.length === 0) return undefined;
  const numbers = (calls: { index: number }[]): number[] => [...new Set(calls.map(({ index }) => index))];
  const [raced, lost, unsure] = [numbers([...races.raced, ...inBranches]), numbers(losers), numbers(races.unsure)];
  // If nothing else is open, the function awaits one of the losers in a way that does not show.
  if (!returned && lost.length === awaited.length) return { raced, lost: [], unsure: lost.length > 1 ? lost : [] };
  return { raced, lost, unsure };
}

/** It names no value, since those may be personal, and runs with one cause should share an alert. */
export function describeMismatch(
  { instance, index, made, recorded }: Mismatch,
  cells: Cells,
  frame: CodeFrame,
): string {
  if (made?.call.replaces !== undefined)
    return `the message that call ${made.call.replaces + 1} has had no longer fits its schema`;
  const nameOf = ({ kind, step, within }: FlowCall): string =>
    `${kind === "undo" ? "the undo of a transaction" : `flow.${kind} '${step.storeAs}'`}${within && kind !== "undo" ? " in a transaction" : ""}`;
  const stopped = instance.fault
    ? `it fails (${failureFor(instance.fault.error, "").reason ?? "a call's error"})`
    : "it makes none";
  const [now, before] = [made && nameOf(made.call), recorded && nameOf(recorded.call)];
  if (!made || now !== before)
    return `call ${index + 1} was ${before ?? "not made yet"}, and now ${now ? `it is ${now}` : stopped}`;
  const paths = differences(recorded?.inputs ?? stepInputs.get(cells, stepKey(frame.id, index)), made.inputs).map(
    ({ path }) => path,
  );
  const what =
    paths.length > 0
      ? `has other input (${paths.slice(0, 5).join(", ")})`
      : "calls something else, or is in another transaction";
  return `call ${index + 1}, ${nameOf(made.call)}, ${what}`;
}
