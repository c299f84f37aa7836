// Steps that wait for an event: `receive`, `synchronize`, and a `delegate` once its task is accepted.
import type { Wait } from "../language/model.js";
import { resolveReference } from "../language/resolve.js";
import { equal, isObject, member, own, type Json, type JsonObject } from "../util/json.js";
import type { ActionOf } from "./actions.js";
import type { Fault } from "./faults.js";
import { ask, inputsOf, note, stepKeyOf, type At } from "./machine.js";
import { scopeOf } from "./scope.js";
import { delegations } from "./state.js";
import { failAttempt, succeed } from "./step.js";

const ACCEPTS_FROM = new Set(["receive", "synchronize", "delegate"]);

function principalsOf(value: Json): string[] | null {
  if (!Array.isArray(value) || value.length === 0) return null;
  return value.every((item) => typeof item === "string") ? value : null;
}

function correlationOf(at: At, wait: Wait): [string, Json][] {
  return wait.correlate.map(([key, reference]) => [key, resolveReference(reference, scopeOf(at))]);
}

export function refusalOfWait(at: At): Fault | null {
  const { capability, wait } = at.step;
  if (!ACCEPTS_FROM.has(capability)) return null;
  const acceptFrom = own(inputsOf(at), "accept_from");
  if (acceptFrom !== undefined && !principalsOf(acceptFrom)) {
    return { code: "R402", message: "accept_from is not a list of one or more names", reason: "refused" };
  }
  const unset = wait && correlationOf(at, wait).find(([, value]) => value === null);
  return unset ? { code: "R402", message: `correlate.${unset[0]} is null`, reason: "refused" } : null;
}

export function awaitEvent(at: At, wait: Wait, deadline: number | null, extra: JsonObject = {}): void {
  const correlate = { ...Object.fromEntries(correlationOf(at, wait)), ...extra };
  const acceptFrom = principalsOf(member(inputsOf(at), "accept_from"));
  ask(at, { kind: "AwaitEvent", correlate, acceptFrom, dropped: {} }, deadline);
}

export function awaitDelegate(at: At, wait: Wait, output: JsonObject, deadline: number | null): void {
  const taskId = member(output, "task_id");
  if (member(output, "accepted") !== true || typeof taskId !== "string") {
    return failAttempt(at, { code: "R402", message: "the agent did not accept the task", reason: "declined" });
  }
  at.frame.delegated[at.step.index] = taskId;
  delegations.set(at.machine.cells, stepKeyOf(at), output);
  note(at, "delegated", { task_id: taskId });
  awaitEvent(at, wait, deadline, { task_id: taskId });
}

/** An event's value for a correlation key: from its canonical form if that has the key, else from the event. */
export function writtenValue(event: JsonObject, key: string): Json {
  const canonical = member(event, "canonical");
  return member(isObject(canonical) && Object.hasOwn(canonical, key) ? canonical : event, key);
}

/** What is compared: `order.id` may be a path, and order 42 is order "42". */
export function correlationValue(event: JsonObject, key: string): Json {
  const [first = "", ...rest] = key.split(".");
  const value = writtenValue(event, key) ?? rest.reduce(member, writtenValue(event, first));
  return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
}

/** The first test that the event fails, or null if the wait takes it. */
export function mismatch(
  { eventType, sourceKind }: Pick<Wait, "eventType" | "sourceKind">,
  { correlate, acceptFrom }: Pick<ActionOf<"AwaitEvent">, "correlate" | "acceptFrom">,
  event: JsonObject,
  principal: string | null,
): string | null {
  if (member(event, "event_type") !== eventType) return "event_type";
  if (sourceKind !== null && member(member(event, "source"), "kind") !== sourceKind) return "source_kind";
  const keys = Object.keys(correlate).sort();
  const differing = keys.find(
    (key) => !equal(correlationValue(event, key), correlationValue({ canonical: correlate }, key)),
  );
  if (differing !== undefined) return `correlate.${differing}`;
  return acceptFrom && (principal === null || !acceptFrom.includes(principal)) ? "accept_from" : null;
}

export function dropEvent(at: At, { dropped }: ActionOf<"AwaitEvent">, reason: string): void {
  dropped[reason] = (dropped[reason] ?? 0) + 1;
  if (dropped[reason] === 1) note(at, "event_dropped", { reason });
}

export function timeOutWait(at: At, { correlate, dropped }: ActionOf<"AwaitEvent">): void {
  if (at.pass.call) return succeed(at, {});
  const values = Object.keys(correlate).length > 0 ? ` with ${JSON.stringify(correlate).slice(0, 500)}` : "";
  const misses = Object.keys(dropped);
  const near = misses.length > 0 ? `; some came that did not meet its ${misses.join(" or ")}` : "";
  const message = `it had no '${at.step.wait?.eventType ?? ""}' event${values} before its timeout${near}`;
  failAttempt(at, { code: "R401", message, reason: "timeout" });
}

export function takeEvent(at: At, asked: ActionOf<"AwaitEvent">, event: JsonObject, principal: string | null): void {
  note(at, "event_received", { event_type: member(event, "event_type"), dropped: asked.dropped });
  succeed(at, outputFor(at, event, principal === null ? {} : { sender: principal }));
}

function outputFor(at: At, event: JsonObject, sender: JsonObject): JsonObject {
  const anchors = member(event, "anchors") ?? [];
  // Only the host says who sent an event, never the event itself.
  const item = { ...Object.fromEntries(Object.entries(event).filter(([key]) => key !== "sender")), ...sender };
  if (at.step.capability === "delegate") {
    const delegation = delegations.get(at.machine.cells, stepKeyOf(at));
    delegations.delete(at.machine.cells, stepKeyOf(at));
    return { ...delegation, result: item };
  }
  if (at.step.capability === "synchronize") {
    const participants = member(inputsOf(at), "agents");
    const agreed = member(event, "canonical") ?? {};
    return { synchronized: true, agreed_state: agreed, participants, evidence_anchors: anchors, ...sender };
  }
  const source = member(member(event, "source"), "kind");
  return { data: [item], source, timestamp: member(event, "timestamp"), evidence_anchors: anchors };
}
