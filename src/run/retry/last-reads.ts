// What a function read last, before it threw, may read otherwise by now. A retry reads it again.
import { isWait, type FlowCall, type FlowOutcome } from "../../engine/history.js";

/** The numbers of those calls. Of a loop that polls until its time is up, they are those of the last round. */
export function lastReads(calls: FlowCall[], outcomes: FlowOutcome[], hasActed: (call: number) => boolean): number[] {
  const ended = outcomes.flatMap(({ call: index }) => (calls[index] ? { ...calls[index], index } : []));
  const isRead = (call: (typeof ended)[number]): boolean =>
    !isWait(call) && call.kind !== "undo" && !hasActed(call.index);
  const final = outcomes.at(-1)?.call ?? -1;
  const hasEnded = new Set(outcomes.map(({ call }) => call));
  // A sleep has won a race, so the losers get their time again.
  if (
    calls[final]?.kind === "sleep" &&
    calls.some(({ after }, index) => after < outcomes.length && !hasEnded.has(index))
  )
    return [final];
  const position = ended.findLastIndex(isRead);
  const last = ended[position];
  if (!last) return [];
  const [before, later] = [ended.slice(0, position + 1), ended.slice(position + 1)];
  const hasSlept = later.some(({ kind }) => kind === "sleep");
  const isRepeat = !last.key.endsWith(".0");
  // An effect that came later may rest on it, unless the function slept because it did not like what it read.
  if (later.some(({ index }) => hasActed(index)) && !(hasSlept && isRepeat)) return [];
  const round = before.slice(before.findLastIndex((call) => !isRead(call)) + 1);
  return round.filter(({ after }) => hasSlept || isRepeat || after === last.after).map(({ index }) => index);
}
