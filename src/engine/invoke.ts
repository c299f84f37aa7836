// The `invoke` step: a workflow run as a frame of its caller's run.
import type { Retry } from "../language/model.js";
import { parseDuration } from "../util/duration.js";
import { isObject, member, type Json, type JsonObject } from "../util/json.js";
import { absenceInKeys } from "./absent.js";
import { defer, supersedeOrphans } from "./deferral.js";
import type { Fault } from "./faults.js";
import { dropFrames, openFrame } from "./frames.js";
import { problemWithCall, withDefaults, type Checking } from "./inputs.js";
import { ask, inputsOf, note, type At } from "./machine.js";
import { rememberNested } from "./passes.js";
import { amendRecord } from "./records.js";
import { outputsOf, resultOf } from "./scope.js";
import type { Ending, Frame } from "./state.js";
import { failAttempt, succeed } from "./step.js";

/** Where the items of an `x-for-each` are among its step's inputs, so that an approval covers them. */
export const ITEMS = "x-for-each";
const MAX_ITEMS = 100_000;
const MAX_FRAMES = 4;
const BACKOFFS = ["none", "linear", "exponential"] as const;

interface Call {
  workflow: string;
  input: JsonObject;
  /** Set for an `x-for-each`. */
  items?: Json[];
  timeoutMs: number | null;
  retry: Retry;
}

/** The call that the step's inputs describe, or what is wrong with them. */
function callOf(at: At): Call | string {
  const { step } = at;
  const inputs = inputsOf(at);
  const workflow = step.workflowId ?? member(inputs, "workflow");
  if (typeof workflow !== "string") return "it names no workflow to invoke";
  const input = member(inputs, "input") ?? {};
  if (!isObject(input)) return `the input for workflow '${workflow}' is not an object`;

  const items = member(inputs, ITEMS);
  if (step.forEach && !Array.isArray(items)) return "the items of its x-for-each are not a list";
  if (Array.isArray(items) && items.length > MAX_ITEMS)
    return `x-for-each takes at most ${MAX_ITEMS} items, and is given ${items.length}`;

  const options = member(inputs, "options");
  const timeout = member(options, "timeout");
  const timeoutMs = typeof timeout === "string" ? parseDuration(timeout) : null;
  if (timeout !== null && timeoutMs === null) return "options.timeout is not a duration, such as 30s";
  const given = member(options, "retry");
  const retry = given === null ? step.retry : retryIn(given, step.retry);
  if (!retry) return "options.retry is neither a count from 0 to 1000 nor {max, backoff}";
  const limit = Math.min(timeoutMs ?? Infinity, step.timeoutMs ?? Infinity);
  return {
    workflow,
    input,
    ...(step.forEach && Array.isArray(items) && { items }),
    timeoutMs: limit === Infinity ? null : limit,
    retry,
  };
}

function retryIn(given: Json, { pacing }: Retry): Retry | null {
  const max = isObject(given) ? (member(given, "max") ?? 0) : given;
  const named = member(given, "backoff") ?? (pacing ? "exponential" : "none");
  const backoff = BACKOFFS.find((known) => known === named);
  return typeof max === "number" && Number.isInteger(max) && max >= 0 && max <= 1000 && backoff
    ? { max, backoff, pacing }
    : null;
}

export function callOfStep(at: At): Call {
  const call = callOf(at);
  if (typeof call === "string") throw new Error(`an invoke was started although ${call}`);
  return call;
}

export function refusalOfInvoke(at: At, checking: Checking = "nested"): Fault | null {
  const call = callOf(at);
  const message = typeof call === "string" ? call : problemWith(at, call, checking);
  if (message !== null) return { code: "R402", message, reason: "refused" };
  if (typeof call === "string" || call.items) return null;
  const { program } = at.machine;
  const input = withDefaults(program.get(call.workflow).workflow, call.input);
  return absenceInKeys(program, call.workflow, (name) => member(input, name));
}

function problemWith({ machine, frame, step }: At, { workflow, input }: Call, checking: Checking): string | null {
  const path = [...frame.path, workflow].join(" > ");
  if (frame.path.includes(workflow)) return `workflow '${workflow}' is already on the call path: ${path}`;
  if (frame.path.length >= MAX_FRAMES) return `workflows nest at most ${MAX_FRAMES} deep: ${path}`;
  const triggers = machine.program.find(workflow)?.workflow.triggers ?? [];
  if (triggers.length > 0 && !triggers.some(({ kind }) => kind === "invoke")) {
    return `workflow '${workflow}' has triggers, and none of kind invoke`;
  }
  // The values of an item are checked by its own run, which fails alone.
  if (step.forEach) {
    if (step.forEach.as === "" && machine.program.find(workflow)) return null;
    return problemWithCall(machine.program, workflow, inputOfItem(input, step.forEach.as, null), "names");
  }
  return problemWithCall(machine.program, workflow, input, checking);
}

/** @param as The input that the item is passed as. Without one, the item holds the inputs. */
export function inputOfItem(shared: JsonObject, as: string, item: Json): JsonObject {
  return as === "" && isObject(item) ? { ...shared, ...item } : { ...shared, [as]: item };
}

export function retryOfInvoke(at: At): Retry {
  return callOfStep(at).retry;
}

export function openNested(at: At): void {
  const { machine, pass } = at;
  const { workflow, input, timeoutMs } = callOfStep(at);
  if (at.step.forEach) return ask(at, { kind: "FanOut" }, timeoutMs === null ? null : machine.after(timeoutMs));
  supersedeOrphans(machine, pass.trail, "the invoke step ran its workflow again");
  pass.child = openFrame(machine, workflow, withDefaults(machine.program.get(workflow).workflow, input), at).id;
  pass.deadline = timeoutMs === null ? null : machine.after(timeoutMs);
  rememberNested(at, { frame: pass.child, workflow });
  note(at, "invoke_started", { workflow, child: pass.child });
}

/** Goes on with a nested run that was parked. The wait for a person does not count against its timeout. */
export function continueNested(at: At): void {
  const { machine, pass } = at;
  const { workflow, timeoutMs } = callOfStep(at);
  const child = machine.frame(pass.child);
  if (!child) throw new Error(`the parked run of workflow '${workflow}' is gone`);
  child.parked = false;
  pass.deadline = timeoutMs === null ? null : machine.after(timeoutMs);
  note(at, "invoke_resumed", { workflow, child: child.id });
}

export function returnToCaller(at: At, child: Frame, ending: Ending): void {
  const { machine, pass } = at;
  const { workflow } = child;
  pass.deadline = null;
  note(at, "invoke_returned", { workflow, result: ending.outcome, ended: child.ended !== undefined });

  const fault = faultOf(workflow, ending);
  if (fault) return failNested(at, fault);
  if (ending.outcome === "deferred") {
    amendRecord(at, "approved", { status: "executed", reason: "its nested run queued its own steps" });
    pass.queued = false;
    return defer(at, `its nested run of '${workflow}' was deferred`);
  }
  const outputs = outputsOf(machine.cells, machine.planOf(child), child.id);
  const result = resultOf(machine.cells, machine.planOf(child), child.id, true);
  dropFrames(machine, child.trail, true);
  delete pass.child;
  succeed(at, {
    result,
    steps_executed: outputs.map(([storeAs]) => storeAs),
    duration: `${machine.state.now - child.startedAt}ms`,
    evidence_anchors: [],
  });
}

function faultOf(workflow: string, ending: Ending): Fault | null {
  const cause = ending.outcome === "failed" ? ending.failure : ending.cause;
  if (!cause) return null;
  const how =
    ending.outcome === "failed"
      ? `failed with ${cause.code}: ${cause.message}`
      : `escalated (${cause.code})${ending.outcome === "deferred" ? " and its handler was deferred" : ""}`;
  return { code: "R402", message: `invoked workflow '${workflow}' ${how}`, cause };
}

export function failNested(at: At, fault: Fault): void {
  const { machine, pass } = at;
  const child = machine.frame(pass.child);
  const unwind = child && machine.planOf(child).workflow.rollbackOnFail;
  dropFrames(machine, pass.trail);
  delete pass.child;
  failAttempt(at, fault, { unwind });
}
