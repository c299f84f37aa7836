// The result of a call that its agent accepted with a 202, and reports later.
import { answer } from "../engine/answer.js";
import { InvoqError } from "../errors.js";
import { equal, isObject, member } from "../language/json.js";
import { calls, type Call } from "./calls.js";
import type { Host } from "./host.js";
import { reportLate, settle, type Failure, type Success } from "./reports.js";
import { stepOf } from "./tasks.js";
import { deliverEvent } from "./waits.js";

/** False when the result came too late to count. What the agent did is then undone again. */
export function callBack(host: Host, number: number, token: string, outcome: Success | Failure): boolean {
  const call = calls.get(host.cells, number);
  const task = host.run.tasks
    .filter((task) => task.kind === "work" || task.kind === "callback")
    .find((task) => task.call === number);
  // It may come before the worker has stored the 202.
  if (task?.claim !== undefined) {
    settle(host, task, token, outcome);
    return task.stopping === undefined;
  }
  if (task) throw new InvoqError("conflict", `call ${call.id} has not been sent yet, so it can have no result`);
  if (answerWaitingDelegate(host, call, outcome) || repeats(call, outcome)) return true;
  if (outcome.kind === "success") reportLate(host, call.effect, token, outcome);
  return false;
}

function repeats({ status, result, error }: Call, outcome: Success | Failure): boolean {
  return outcome.kind === "success"
    ? status === "success" && equal(result, outcome.output)
    : error?.message === outcome.message;
}

/** A `delegate` with `wait` takes the result as the event that it waits for. */
function answerWaitingDelegate(host: Host, call: Call, outcome: Success | Failure): boolean {
  for (const task of host.run.tasks) {
    const at = stepOf(host, task);
    const asked = at?.pass.pending;
    if (!at?.step.wait || asked?.kind !== "AwaitEvent" || member(asked.correlate, "task_id") !== call.id) continue;
    if (outcome.kind === "failure") {
      answer(at, { kind: "Error", code: "R402", message: outcome.message, reason: outcome.reason });
      return true;
    }
    const result = isObject(outcome.output) ? outcome.output : { value: outcome.output };
    const { eventType, sourceKind } = at.step.wait;
    const envelope = { event_type: eventType, source: { kind: sourceKind ?? "agent", name: call.agent } };
    const event = { ...result, ...envelope, task_id: call.id, canonical: { ...result, ...asked.correlate } };
    return deliverEvent(host, task.id, { event, principal: call.agent });
  }
  return false;
}
