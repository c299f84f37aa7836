// What a worker needs in order to carry out a task.
import { questionOf } from "../../engine/approval.js";
import { inputsOf, type At } from "../../engine/machine.js";
import { mayAct } from "../../engine/program.js";
import { NO_CRASHES, type Crashes } from "../../engine/state.js";
import type { Step } from "../../language/model.js";
import type { Json, JsonObject } from "../../util/json.js";
import { sourceInputsOf, sourceStepOf } from "../approvals/recheck.js";
import { blockOf } from "../blocked/blocks.js";
import { calls, orderOf, orderToServe, type CallOrder } from "../calls/calls.js";
import { findTask, isIdempotent, keyNumberOf, providerOf, stepOf, type RunContext } from "../context.js";
import { checkpointIdOf, restoreDomain, restoreInput } from "../rollback/checkpoints.js";
import { cellsOfUndo, effectInputs, effectOutputs, effects, undoAttemptsOf, type Effect } from "../rollback/effects.js";
import type { WorkTask } from "./task.js";
import type { StricterFlag } from "./outcomes.js";

export interface Context {
  runId: string;
  task: number;
  step: string;
  attempt: number;
  key: string;
  deadline: number | null;
  /** How long the timeouts let it run, once it starts. */
  timeLeftMs: number;
  /** Of the earlier attempts. */
  crashes: Crashes;
}

/** The step's flags in the version that the run is on. A worker whose own are stricter refuses the step. */
export type Safety = Pick<Step, "mutation" | "requiresCheckpoint"> & {
  requiresApproval: boolean;
  effect: boolean;
  idempotent: boolean;
};

export interface MandateRequest {
  runId: string;
  /** Workflow names, root first. */
  path: string[];
  step: string;
  capability: string;
  purpose: string;
  shown: Json[];
  inputs: JsonObject;
  requestedBy: string | null;
}

export interface HandlerAssignment extends Context {
  kind: "handler";
  capability: string;
  domain: string | null;
  input: JsonObject;
  /** The digest of the capability's input schema in the version that the run is on. */
  inputSchema?: string | undefined;
  safety: Safety;
}

export interface AgentAssignment extends Context {
  kind: "agent";
  callId: string;
  /** The call's number in its run. A recheck has none. */
  call: number | undefined;
  order: CallOrder;
  /** The run's catalog version has the agent, so some worker's registry had it. */
  listed: boolean;
  /** The caller gave the call a timeout, so it needs no default one. */
  timed: boolean;
  safety: Safety;
}

export interface MandateAssignment extends Context {
  kind: "mandate";
  mandate: string;
  request: MandateRequest;
}

export interface UndoAssignment extends Context {
  kind: "undo";
  effect: Effect;
  /** A handler's input, or the request that an agent was sent. */
  input: JsonObject;
  output: Json;
  notBefore: number;
}

export interface ReconcileAssignment extends Context {
  kind: "reconcile";
  effect: Effect;
  input: JsonObject;
}

export type Assignment = ReconcileAssignment | HandlerAssignment | AgentAssignment | MandateAssignment | UndoAssignment;

/** Null when the task no longer wants a worker. */
export function assignmentOf(ctx: RunContext, taskId: number): Assignment | null {
  const { cells, run } = ctx;
  const task = findTask(ctx, taskId);
  if (task?.kind === "undo") {
    cells.require(cellsOfUndo(task.effect));
    const effect = effects.get(cells, task.effect);
    const attempt = undoAttemptsOf(effect) + 1;
    const context = {
      runId: run.id,
      task: taskId,
      step: effect.step,
      attempt,
      key: effect.key,
      deadline: null,
      timeLeftMs: Infinity,
      crashes: NO_CRASHES,
    };
    const input = effectInputs.get(cells, task.effect);
    const output = effectOutputs.find(cells, task.effect) ?? null;
    return { kind: "undo", ...context, effect, input, output, notBefore: task.notBefore };
  }
  const at = task && stepOf(ctx, task);
  return task?.kind === "work" && at ? workOf(ctx, task, at) : null;
}

function workOf(ctx: RunContext, task: WorkTask, at: At): Assignment {
  const { run, cells } = ctx;
  const { step, frame, pass } = at;
  const key = `${run.id}:${keyNumberOf(ctx, at)}`;
  const context = {
    runId: run.id,
    task: task.id,
    step: step.storeAs,
    attempt: Math.max(pass.attempt, 1),
    key,
    deadline: task.deadline,
    timeLeftMs: task.timeLeft ? Math.min(...Object.values(task.timeLeft)) : Infinity,
    crashes: pass.crashes ?? NO_CRASHES,
  };
  const builtIn = (capability: string, domain: string | null, input: JsonObject): Assignment => {
    const safety = {
      mutation: true,
      requiresCheckpoint: false,
      requiresApproval: false,
      effect: false,
      idempotent: true,
    };
    return { kind: "handler", ...context, capability, domain, input, safety };
  };

  switch (task.duty) {
    case "mandate": {
      const { capability, purpose, storeAs } = step;
      const about = {
        runId: run.id,
        path: [...frame.path],
        step: storeAs,
        capability,
        purpose,
        requestedBy: run.requestedBy,
      };
      const request = { ...about, shown: questionOf(at).shown, inputs: inputsOf(at) };
      return { kind: "mandate", ...context, mandate: step.approval?.approver.mandateRef ?? "", request };
    }
    case "reconcile": {
      const number = blockOf(ctx, task.action)?.work?.effect ?? "";
      const [effect, input] = [effects.get(cells, number), effectInputs.get(cells, number)];
      return { kind: "reconcile", ...context, key: effect.key, crashes: NO_CRASHES, effect, input };
    }
    case "checkpoint":
      return builtIn("checkpoint", step.domain, { scope: "*", label: checkpointIdOf(ctx, at) });
    case "restore":
      return builtIn("rollback", restoreDomain(ctx, at), restoreInput(ctx, at));
    case "recheck": {
      const source = sourceStepOf(at) ?? step;
      const { capability, domain } = source;
      const input = sourceInputsOf(ctx, at, source) ?? {};
      const safety = safetyOf(source, true);
      const agent = providerOf(ctx, capability, domain)?.agent;
      if (!agent) return { kind: "handler", ...context, capability, domain, input, safety };
      const order = orderToServe(agent, source, input);
      return { kind: "agent", ...context, callId: key, call: undefined, order, listed: true, safety, timed: false };
    }
    case "step": {
      const { capability, domain } = step;
      const safety = safetyOf(step, isIdempotent(ctx, at));
      if (task.call === undefined) {
        const inputSchema = providerOf(ctx, capability, domain)?.inputSchema;
        const own = { kind: "handler" as const, capability, domain, input: inputsOf(at), inputSchema, safety };
        return Object.assign(own, context);
      }
      const call = calls.get(cells, task.call);
      const timed = run.agent === null ? step.timeoutMs !== null : run.deadline !== null;
      const order = orderOf(ctx, at, capability === "delegate" ? null : call.agent);
      const listed = ctx.catalogVersion.catalog.agents.some(({ id }) => id === order.agent);
      return { kind: "agent", ...context, callId: call.id, call: call.number, order, listed, safety, timed };
    }
  }
}

function safetyOf(step: Step, idempotent: boolean): Safety {
  const { mutation, requiresCheckpoint, approval } = step;
  return { mutation, requiresCheckpoint, requiresApproval: approval !== null, effect: mayAct(step), idempotent };
}

/** The flag on which this worker is stricter than the version that the run is on, if there is one. */
export function stricterFlag(own: Partial<Safety>, run: Safety): StricterFlag | undefined {
  const raised = (["mutation", "requiresApproval", "requiresCheckpoint"] as const).find(
    (flag) => own[flag] && !run[flag],
  );
  return raised ?? (run.effect && run.idempotent && !own.idempotent ? "idempotent" : undefined);
}

export function timeLimitOf({ deadline, timeLeftMs }: Context, now: number): number {
  return Math.min((deadline ?? Infinity) - now, timeLeftMs);
}
