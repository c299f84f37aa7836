// What a function's turn has brought to light, beside its calls. A replay is not held against these.
import { stopCalls } from "../engine/code.js";
import { flowCalls, isWait, type FlowCall } from "../engine/history.js";
import { isWithin, routeOfCall } from "../engine/routes.js";
import { stepKey, type CodeFrame } from "../engine/state.js";
import type { RunContext } from "./context.js";
import { alert } from "./inbox.js";
import { effects, markOrphans, mayStand, nameOf, type Effect } from "./rollback/effects.js";
import { queueUndos } from "./rollback/undo.js";

export type Finding =
  /** The open calls, and the trails of the open transactions, of the branches that have lost a `flow.race`. */
  | { kind: "stopped"; calls: number[]; transactions: string[] }
  /** The call's effects belong to other transactions than those that it was made in. */
  | { kind: "moved"; call: number; within: string }
  /** A transaction has thrown, and nobody can tell whether it asked for the call. */
  | { kind: "doubted"; call: number }
  /** The call has had a message that does not fit its schema, and waits for the next. */
  | { kind: "invalid_message"; call: number; type: string; flaw: string }
  /** The function has gone on without reading an approver's edit. */
  | { kind: "unread"; step: string; field: string };

export function applyFinding(ctx: RunContext, frame: CodeFrame, finding: Finding): void {
  const tell = (text: string, about: string): void => {
    const message = `Run ${ctx.run.id} of '${frame.workflow}': ${text}.`;
    alert(ctx, { severity: "error", source: "run", message, needs_person: true }, [
      finding.kind,
      frame.workflow,
      about,
    ]);
  };
  switch (finding.kind) {
    case "stopped":
      return stopLosers(ctx, frame, finding.calls, finding.transactions);
    case "moved": {
      const { call, own } = effectsOfCall(ctx, frame, finding.call);
      const from = frame.trail + (call?.within ?? "");
      for (const { number, trail } of own)
        effects.update(ctx.cells, number, { trail: frame.trail + finding.within + trail.slice(from.length) });
      return;
    }
    case "doubted": {
      const names = [...new Set(effectsOfCall(ctx, frame, finding.call).own.map(nameOf))].join(", ");
      const text = `a transaction has thrown, and it cannot be told whether it or another asked for ${names} (call ${finding.call + 1}). Check whether that should stand. Calls that go through a shared queue or lock need the flow that their transaction is given: flow.transaction(async (flow) => …)`;
      return names ? tell(text, names) : undefined;
    }
    case "invalid_message":
      return tell(
        `a '${finding.type}' message does not fit its schema (${finding.flaw}), so the function was not given it. "invoq runs steps ${ctx.run.id}" shows it as call ${finding.call + 1}`,
        finding.type,
      );
    case "unread":
      return tell(
        `an approver changed '${finding.field}' of step '${finding.step}', and the function went on without reading that. Check what it did afterwards. To read the edit, write: const { input } = await flow.step(…).withInput()`,
        finding.step,
      );
  }
}

/** As at a timeout, a step is undone, and a nested run goes by its `onFail`. That it may have just ended changes nothing. */
function stopLosers(ctx: RunContext, frame: CodeFrame, calls: number[], transactions: string[]): void {
  const { machine } = ctx;
  stopCalls(machine, frame, calls);
  for (const own of transactions) machine.abandoned.push({ trail: frame.trail + own, handling: frame.handling });
  for (const { call, own } of calls.map((index) => effectsOfCall(ctx, frame, index, frame.history.firstEffect))) {
    if (call?.step.workflowId) markOrphans(ctx, own);
    else queueUndos(ctx, own);
  }
}

/** Those that may stand. */
function effectsOfCall(
  { run, cells }: RunContext,
  frame: CodeFrame,
  index: number,
  from = 0,
): { call?: FlowCall; own: Effect[] } {
  const call = index < frame.history.calls ? flowCalls.get(cells, stepKey(frame.id, index)) : undefined;
  if (!call || isWait(call)) return { own: [] };
  const isOwn = ({ route, trail }: Effect): boolean =>
    trail.startsWith(frame.trail) && isWithin(route, routeOfCall(frame, call));
  return {
    call,
    own: effects.range(cells, from, run.counts.effects).filter((effect) => isOwn(effect) && mayStand(effect)),
  };
}
