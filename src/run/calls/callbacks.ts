// The result of a call that its agent accepted with a 202, and reports later.
import { InvoqError } from "../../errors.js";
import { equal, isObject } from "../../util/json.js";
import { conclude } from "../blocked/verdicts.js";
import { stepOf, type RunContext } from "../context.js";
import { deliverEvent } from "../events/delivery.js";
import { reportLate } from "../tasks/late-results.js";
import type { Failed, Succeeded } from "../tasks/outcomes.js";
import { settle } from "../tasks/results.js";
import { calls, type Call } from "./calls.js";
import { asShown } from "./mask.js";

/** False when the result came too late to count. What the agent did is then undone again. */
export function callBack(ctx: RunContext, number: number, token: string, outcome: Succeeded | Failed): boolean {
  const { tasks } = ctx.run;
  const call = calls.get(ctx.cells, number);
  if (call.callbackDigest === null) {
    const why = call.state === "pending" ? "has not been sent yet" : "was not sent over http, so its worker reports it";
    throw new InvoqError("conflict", `call ${call.id} ${why}; to stop it, cancel its run`);
  }
  // It may come before the worker has stored the 202.
  const task = tasks
    .filter((task) => task.kind === "work" || task.kind === "callback")
    .find((task) => task.call === number);
  const inDoubt = tasks.filter((task) => task.kind === "blocked").find(({ work }) => work?.call === number);
  if (!task && inDoubt) {
    conclude(ctx, inDoubt, outcome);
    return true;
  }
  if (!task) {
    if (repeats(call, outcome)) return true;
    reportLate(ctx, call.effect, token, outcome);
    return false;
  }

  const at = stepOf(ctx, task);
  settle(ctx, task, token, outcome);
  // A `delegate` with `wait` takes the result as the event that it waits for.
  const asked = at?.pass.pending;
  const wait = tasks.find(({ kind, action }) => kind === "event" && action === asked?.id);
  if (outcome.kind === "success" && wait && at?.step.wait && asked?.kind === "AwaitEvent") {
    const output = asShown(outcome.output);
    const result = isObject(output) ? output : { value: output };
    const { eventType, sourceKind } = at.step.wait;
    const envelope = { event_type: eventType, source: { kind: sourceKind ?? "agent", name: call.agent } };
    const event = { ...result, ...envelope, task_id: call.id, canonical: { ...result, ...asked.correlate } };
    deliverEvent(ctx, wait.id, { event, principal: call.agent });
  }
  return task.stopping === undefined;
}

function repeats({ status, result, error }: Call, outcome: Succeeded | Failed): boolean {
  return outcome.kind === "success"
    ? status === "success" && equal(result, asShown(outcome.output))
    : error?.message === outcome.message;
}
