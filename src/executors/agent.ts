// Calls agents, and asks them to roll back.
import { randomBytes, randomUUID } from "node:crypto";
import { refusal, type Agent } from "../agents/agent.js";
import type { Control } from "../agents/protocol.js";
import { END_OF_TIME } from "../engine/machine.js";
import type { Declaration } from "../language/model.js";
import { providerFor } from "../language/providers.js";
import { schemaOfCapability } from "../language/types/to-schema.js";
import type { Project } from "../project/project.js";
import type { CallOrder } from "../run/calls/calls.js";
import { asShown } from "../run/calls/mask.js";
import { timestamp } from "../run/context.js";
import { undoAttemptsOf } from "../run/rollback/effects.js";
import {
  stricterFlag,
  timeLimitOf,
  type AgentAssignment,
  type ReconcileAssignment,
  type UndoAssignment,
} from "../run/tasks/assignments.js";
import { digest } from "../util/digest.js";
import { member, type JsonObject } from "../util/json.js";
import { hint } from "../util/suggest.js";
import {
  RECONCILE_TIMEOUT_MS,
  tooStrict,
  withoutClaim,
  withoutOutput,
  type Selection,
  type Tools,
} from "./executor.js";

const CALL_TIMEOUT_MS = 300_000;
const ROLLBACK_TIMEOUT_MS = 30_000;

function lacking(agent: string): Selection {
  return { kind: "unserved", why: `no running worker has the agent '${agent}' in its registry` };
}

function controlOf({ cancellation: { signal }, recordEffect, traceParent }: Tools, idempotencyKey: string): Control {
  return { signal, recordEffect, traceParent, idempotencyKey };
}

/** What an agent needs in order to serve many capabilities with one model. */
function aboutCapability(declarations: Declaration[], { serves }: CallOrder): JsonObject {
  const declaration = serves && providerFor(declarations, serves.capability, serves.domain);
  return declaration ? { ...serves, output_schema: schemaOfCapability(declaration, "output") } : {};
}

export function callExecutor(
  { agents, declarations }: Pick<Project, "agents" | "declarations">,
  assignment: AgentAssignment,
  now: number,
): Selection {
  const { runId, callId, order, safety, key } = assignment;
  const agent = agents.get(order.agent);
  if (!agent) {
    if (assignment.listed) return lacking(order.agent);
    return refusal(
      "agent_not_found",
      `the registry has no agent '${order.agent}'; ${hint(order.agent, [...agents.keys()], "it has")}`,
    );
  }
  const { id, timeout, idempotent, read_only, rollback_retry, error_field, concurrency, rate_limit } = agent.entry;
  const flag = !read_only && stricterFlag({ idempotent }, safety);
  const refused = flag ? tooStrict(`agent '${id}'`, flag) : agent.refuses(order);
  if (refused) return refused;

  const ownLimit = timeout ?? (assignment.timed ? Infinity : CALL_TIMEOUT_MS);
  const timeoutMs = Math.min(timeLimitOf(assignment, now), ownLimit);
  const deadline = Math.min(now + timeoutMs, END_OF_TIME);
  const { task, input, hints, notifyOnly } = order;
  const request = {
    call_id: callId,
    run_id: runId,
    agent_id: id,
    task,
    input,
    deadline: timestamp(deadline),
    ...aboutCapability(declarations, order),
    ...hints,
  };
  // Sent, but never stored.
  const callback = agent.entry.protocol === "http" ? { callback_token: randomBytes(24).toString("base64url") } : null;
  const sent = { ...request, ...callback };
  const undo = agent.canRollBack ? rollback_retry : null;
  return {
    kind: "ready",
    claim: {
      repeatable: (safety.idempotent && idempotent) || (read_only && !safety.requiresApproval),
      effect:
        safety.effect && !read_only
          ? { key, input: request, undo, notifyOnly, reconciles: Boolean(agent.entry.status_endpoint) }
          : null,
      call: {
        deadline,
        effective: agent.effective,
        outputSchema: agent.entry.output_schema ?? null,
        callbackDigest: callback && digest(callback.callback_token),
        ...(callback && { fingerprints: agent.fingerprintsFor(sent) }),
        ...(callback && error_field && { errorField: error_field }),
      },
    },
    timeoutMs,
    limits: {
      limiter: id,
      runId,
      number: assignment.call,
      deadline,
      concurrency,
      rate: rate_limit,
      refusal: (status) => agent.refuses(order, status),
    },
    async execute(tools) {
      const outcome = await agent.call(sent, controlOf(tools, callId));
      // A recheck has no call, whose record would do this.
      const isRecheck = assignment.call === undefined && outcome.kind !== "failure";
      return isRecheck ? { ...outcome, output: asShown(outcome.output) } : outcome;
    },
  };
}

export function agentUndoExecutor(
  agents: Map<string, Agent>,
  { effect, input, output }: UndoAssignment,
  now: number,
): Selection {
  const agent = agents.get(effect.agent ?? "");
  if (!agent) return lacking(effect.agent ?? "");
  const timeoutMs = agent.entry.timeout ?? ROLLBACK_TIMEOUT_MS;
  const error = effect.error && { error_code: effect.error.code, error_message: effect.error.message };
  const request = {
    ...input,
    deadline: timestamp(Math.min(now + timeoutMs, END_OF_TIME)),
    output,
    error,
    side_effects: effect.sideEffects,
  };
  // Each attempt has a key of its own, or a server that honours keys would replay the failure of the first.
  const callId = member(input, "call_id");
  const idempotencyKey = `${typeof callId === "string" ? callId : effect.key}:rollback:${undoAttemptsOf(effect)}`;
  return withoutClaim(timeoutMs, (tools) => agent.rollBack(request, controlOf(tools, idempotencyKey)));
}

export function agentStatusExecutor(
  agents: Map<string, Agent>,
  { effect, input }: ReconcileAssignment,
  now: number,
): Selection {
  const agent = agents.get(effect.agent ?? "");
  if (!agent) return lacking(effect.agent ?? "");
  const request = { ...input, deadline: timestamp(now + RECONCILE_TIMEOUT_MS), side_effects: effect.sideEffects };
  return withoutClaim(RECONCILE_TIMEOUT_MS, async (tools) => {
    // A server that honours keys must not answer from its store.
    const told = await agent.statusOf(request, controlOf(tools, randomUUID()));
    if (typeof told === "string") return withoutOutput(told, "its status_endpoint");
    return told.kind === "failure" && !told.isFinal
      ? { ...told, message: `its status_endpoint has failed: ${told.message}` }
      : told;
  });
}
