// A call to an agent: pending, running, done. A call that fails is not done until its rollback has an outcome.
import { Table } from "../../engine/cells.js";
import { inputsOf, type At } from "../../engine/machine.js";
import type { Step } from "../../language/model.js";
import { isObject, member, type Json, type JsonObject } from "../../util/json.js";
import { DEFAULT_QUEUE } from "../catalog.js";
import { delegateOf, keyNumberOf, type RunContext } from "../context.js";
import { idOf } from "../ids.js";
import { alert, post } from "../inbox.js";
import { describeFailedUndo, whatToType } from "../rollback/alerts.js";
import { effects, mayStand, type Effect, type Rollback } from "../rollback/effects.js";
import { addWork } from "../tasks/work.js";
import type { Fingerprints } from "./fingerprints.js";
import { asShown } from "./mask.js";

export interface Call {
  number: number;
  id: string;
  agent: string;
  path: string[];
  step: string;
  state: "pending" | "running" | "done";
  status: "success" | "failed" | null;
  result: Json;
  error: { code: string; message: string } | null;
  effect: number | null;
  /** What the registry says of the agent, and the schema that a later result must fit. */
  effective: JsonObject;
  outputSchema: JsonObject | null;
  /** What marks that result as a failure, and the secrets to hide in it. */
  errorField?: string;
  fingerprints?: Fingerprints;
  /** A digest of the token that lets the agent report that result. */
  callbackDigest: string | null;
  handoff: string | null;
}

export const calls = new Table<Call>("call");

/** What a step asks of an agent. */
export interface CallOrder {
  agent: string;
  task: string;
  input: Json;
  capabilities: string[];
  notifyOnly: boolean;
  /** Called by name from outside any workflow. */
  direct: boolean;
  /** Set where the agent `serves` the step's capability. */
  serves?: Pick<Step, "capability" | "domain">;
  /** Passed on in the request. */
  hints: JsonObject;
}

const HINTS = ["role", "model_family", "fresh_context", "read_only"];

/** @param servedBy The agent that `serves` the step's capability. Null for a `delegate`. */
export function orderOf({ run }: RunContext, at: At, servedBy: string | null): CallOrder {
  const inputs = inputsOf(at);
  if (servedBy !== null) return orderToServe(servedBy, at.step, inputs);
  const direct = run.agent !== null;
  const agent = member(inputs, "agent");
  const input = member(inputs, "task");
  const description = member(direct ? inputs : input, "description");
  const constraints = member(inputs, "constraints");
  const { pending } = at.pass;
  const replaces = pending?.kind === "InvokeCapability" ? pending.replaces : null;
  const hints = [...HINTS, ...(direct ? ["handoff"] : [])].map((name): [string, Json] => [name, member(inputs, name)]);
  return {
    agent: textOf(agent),
    task: typeof description === "string" ? description : at.step.purpose,
    input,
    capabilities: [member(constraints, "capabilities") ?? []].flat().map(textOf),
    notifyOnly: member(constraints, "on_fail") === "notify",
    direct,
    hints: { ...Object.fromEntries(hints.filter(([, value]) => value !== null)), ...(replaces && { replaces }) },
  };
}

export function orderToServe(agent: string, { purpose, capability, domain }: Step, input: JsonObject): CallOrder {
  const serves = { capability, domain };
  return { agent, task: purpose, input, capabilities: [], notifyOnly: false, direct: false, serves, hints: {} };
}

function textOf(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function openDelegation(ctx: RunContext, at: At): void {
  openCall(ctx, at, orderOf(ctx, at, null).agent, delegateOf(ctx, at)?.queue ?? DEFAULT_QUEUE);
}

export function openCall(ctx: RunContext, at: At, agent: string, queue: string): void {
  const { run, cells } = ctx;
  const number = keyNumberOf(ctx, at);
  Object.assign(addWork(ctx, at, "step", { queue }), { call: number, agent });
  calls.set(cells, number, {
    number,
    id: run.agent === null ? idOf("call", run.id, number) : run.id,
    agent,
    path: run.agent === null ? at.frame.path : [],
    step: at.step.storeAs,
    state: "pending",
    status: null,
    result: null,
    error: null,
    effect: run.undoing.carried[at.pass.trail] ?? null,
    effective: {},
    outputSchema: null,
    callbackDigest: null,
    handoff: null,
  });
}

/** Records the result, and returns the step's output. */
export function succeedCall(ctx: RunContext, at: At, number: number, reply: Json): Json {
  const result = asShown(reply);
  const call = calls.update(ctx.cells, number, { state: "done", status: "success", result });
  if (ctx.run.agent !== null) {
    const message = `Agent '${call.agent}' finished call ${call.id}.`;
    post(ctx, { ...about(call), kind: "result", severity: "info", message, needs_person: false });
  }
  return at.step.capability === "delegate" ? delegationOf(call, reply) : result;
}

/** The output of a `delegate` step. */
export function delegationOf(call: Call, reply: Json): Json {
  const result = asShown(isObject(reply) ? reply : { value: reply });
  return { accepted: true, task_id: call.id, agent: call.agent, effective: call.effective, result };
}

/** What an agent's reply says that it did. */
export function sideEffectsIn(reply: Json | undefined): Json[] {
  const listed = member(reply, "side_effects") ?? [];
  return Array.isArray(listed) ? listed : [listed];
}

export function announceHandoff(ctx: RunContext, number: number, handoff: string): void {
  const call = calls.update(ctx.cells, number, { handoff });
  const message = `Agent '${call.agent}' left handoff ${handoff}. Continue with "invoq agent invoke AGENT TASK --handoff ${handoff}".`;
  post(ctx, { ...about(call), kind: "handoff", severity: "info", message, needs_person: false });
}

function about({ id }: Call): { source: "agent-invoke"; call_id: string } {
  return { source: "agent-invoke", call_id: id };
}

export function failCall(ctx: RunContext, number: number, error: NonNullable<Call["error"]>): void {
  calls.update(ctx.cells, number, { error });
  concludeCall(ctx, number);
}

/** The effect of a call, if anything may have reached the agent. */
export function effectOf({ cells }: Pick<RunContext, "cells">, call: Call): Effect | null {
  const effect = call.effect === null ? null : effects.get(cells, call.effect);
  return effect?.outcome === "none" ? null : effect;
}

/** Closes a failed call and raises its alert, once its rollback has an outcome. True if that was now. */
export function concludeCall(ctx: RunContext, number: number): boolean {
  const call = calls.get(ctx.cells, number);
  if (call.state === "done" || !call.error) return false;
  const effect = effectOf(ctx, call);
  const status = effect ? (effect.rollback?.status ?? "pending") : null;
  if (status === "pending") return false;

  calls.update(ctx.cells, number, { state: "done", status: "failed" });
  const needsPerson = effect !== null && mayStand(effect);
  if (needsPerson) effects.update(ctx.cells, effect.number, { told: true });
  const aftermath = effect && status ? aftermathOf(ctx, effect, status) : "There was nothing to undo";
  const advice =
    call.error.code === "outcome_unknown" && effect && !effect.reconciles
      ? " With a status_endpoint, invoq would have asked the agent instead."
      : "";
  const message = `Call ${call.id} to agent '${call.agent}' failed with ${call.error.code}: ${call.error.message}. ${aftermath}.${advice}`;
  const draft = {
    ...about(call),
    severity: status === "failed" ? "critical" : "error",
    message,
    needs_person: needsPerson,
  } as const;
  alert(
    ctx,
    draft,
    ["call", call.agent, call.error.code, status],
    needsPerson ? { effects: [effect.number] } : undefined,
  );
  return true;
}

function aftermathOf(ctx: RunContext, effect: Effect, status: Rollback["status"]): string {
  const left = effect.sideEffects.length > 0 ? `: ${JSON.stringify(asShown(effect.sideEffects)).slice(0, 2000)}` : "";
  if (status === "failed") return describeFailedUndo(ctx, effect);
  if (status === "held") return `What it did is held${left}. ${whatToType(ctx.run, effect)}`;
  if (status === "unavailable") return `The agent has no rollback endpoint, so whatever it did stands${left}`;
  return "It was rolled back";
}
