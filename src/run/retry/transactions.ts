// A transaction that threw, and was followed by an effect which stands, has to throw again. If it succeeded in a retry,
// its effects would stand beside those of its fallback.
import type { FlowCall, FlowOutcome } from "../../engine/history.js";

interface History {
  calls: FlowCall[];
  outcomes: FlowOutcome[];
  /** How many of the outcomes came before an effect that stands. */
  needed: number;
  /** The calls that are made anew, since they ended the run. */
  repeated: number[];
  /** The trail of the transaction whose own error has ended the run, and which is therefore tried again. */
  failed: string | undefined;
}

/** Their trails, outermost first. */
export function transactionsThatStayUndone({ calls, outcomes, needed, repeated, failed }: History): string[] {
  const undone = outcomes.slice(0, needed).flatMap(({ call }) => (calls[call]?.kind === "undo" ? call : []));
  const last = undone.at(-1) ?? Infinity;
  if (failed !== undefined && calls[last]?.within === failed && !repeated.some((call) => call > last)) undone.pop();
  return undone
    .flatMap((call) => calls[call]?.within ?? [])
    .filter((trail) => !repeated.some((call) => calls[call]?.within?.startsWith(trail)))
    .sort();
}
