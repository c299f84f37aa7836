import type { Frame } from "../../engine/state.js";
import type { RunContext } from "../context.js";

const MOST = 50;

/** The steps that cannot run until this approval is decided, nearest first, as `workflow > step`. */
export function waitingBehind({ run, machine }: RunContext, number: number): string[] {
  const item = run.approvals.find((open) => open.number === number);
  if (!item) return [];
  const { deferred } = run.engine;
  const inPlace = item.action === null ? undefined : machine.awaiting(item.action);
  const queued = deferred.find(({ record }) => record === item.record);

  const behind = (frame: Frame | undefined, step: number | undefined): string[] => {
    if (!frame || step === undefined) return [];
    const { steps } = machine.planOf(frame).workflow;
    const own = deferred
      .filter((deferral) => deferral.frame === frame.id && deferral.seal === null)
      .map(({ step }) => step);
    // Steps that normal flow has yet to reach run ahead of a deferred step, if they can.
    const held = new Set([...own, ...(inPlace ? frame.work : [])]);
    const names = steps
      .filter(
        ({ index, handler }) => index > step && !handler && (held.has(index) || (inPlace && index >= frame.cursor)),
      )
      .map(({ storeAs }) => `${frame.workflow} > ${storeAs}`);
    const caller = machine.callerOf(frame)?.step.index ?? deferred.find(({ kept }) => kept?.child === frame.id)?.step;
    return [...names, ...behind(machine.frame(frame.parent), caller)];
  };
  return behind(inPlace?.frame ?? machine.frame(queued?.frame), inPlace?.step.index ?? queued?.step).slice(0, MOST);
}
