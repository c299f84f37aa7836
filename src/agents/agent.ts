// An agent as a worker sees it: whether it may take a call, and what its reply amounts to.
import { randomUUID } from "node:crypto";
import { messageOf } from "../errors.js";
import type { CallOrder } from "../host/calls.js";
import type { Failure, Outcome } from "../host/reports.js";
import { member, type Json, type JsonObject } from "../language/json.js";
import { httpEndpoints } from "./http.js";
import type { Control, Endpoints, Reply, Send } from "./protocol.js";
import type { AgentEntry, Registered } from "./registry.js";
import { expand, type Secrets } from "./secrets.js";

/** `late` is what the agent said after all, if it answers once the call has been given up. */
export type CallOutcome = Outcome & { late?: Promise<Outcome> };

export function refusal(reason: string, message: string): Failure {
  return { kind: "failure", reason, message, retry: false, acted: false };
}

function endpointsOf({ entry }: Registered): Endpoints {
  const headers = Object.fromEntries(Object.entries(entry.headers).map(([name, value]) => [name, expand(value)]));
  const rollback_endpoint = entry.rollback_endpoint && expand(entry.rollback_endpoint);
  const health_endpoint = entry.health_endpoint && expand(entry.health_endpoint);
  return httpEndpoints({
    ...entry,
    entry_point: expand(entry.entry_point),
    rollback_endpoint,
    health_endpoint,
    headers,
  });
}

export class Agent {
  readonly entry: AgentEntry;
  private readonly endpoints: Endpoints;

  constructor(
    registered: Registered,
    private readonly secrets: Secrets,
  ) {
    this.entry = registered.entry;
    this.endpoints = endpointsOf(registered);
  }

  get canRollBack(): boolean {
    return this.endpoints.rollBack !== null;
  }

  /** What the registry vouches for. An agent is sent its task and nothing else, so its context is always fresh. */
  get effective(): JsonObject {
    const { read_only, role, model_family } = this.entry;
    return { fresh_context: true, read_only, ...(role && { role }), ...(model_family && { model_family }) };
  }

  /** Why the call must not be sent, or null. */
  refuses({ capabilities, hints }: CallOrder, status = this.entry.status): Failure | null {
    const { id, read_only, serves } = this.entry;
    if (status !== "available") {
      return {
        ...refusal("agent_unavailable", `agent '${id}' has the status '${status}', not 'available'`),
        retry: true,
      };
    }
    const offered = [...this.entry.capabilities, ...serves];
    const missing = capabilities.filter((needed) => !offered.includes(needed));
    if (missing.length > 0) {
      return refusal(
        "capability_mismatch",
        `agent '${id}' lacks ${missing.join(", ")}; it has ${offered.join(", ") || "none"}`,
      );
    }
    if (member(hints, "read_only") === true && !read_only) {
      return refusal(
        "capability_mismatch",
        `the step asks for a read-only agent, and the registry does not mark '${id}' read_only`,
      );
    }
    return null;
  }

  call(request: JsonObject, control: Control): Promise<CallOutcome> {
    return this.send(this.endpoints.call, request, control);
  }

  async rollBack(request: JsonObject, control: Control): Promise<Outcome> {
    const { rollBack } = this.endpoints;
    if (!rollBack) return refusal("agent_error", `agent '${this.entry.id}' no longer has a rollback endpoint`);
    const outcome = await this.send(rollBack, this.secrets.restore(request, this.entry), control);
    return outcome.kind === "accepted"
      ? refusal("agent_error", "it answered 202, so the rollback is not done yet")
      : outcome;
  }

  async isAlive(callId: string, withinMs: number): Promise<boolean> {
    const { probe } = this.endpoints;
    const signal = AbortSignal.timeout(Math.min(withinMs, 30_000));
    const control = { signal, idempotencyKey: randomUUID(), recordEffect: () => Promise.resolve() };
    return probe !== undefined && (await this.send(probe, { call_id: callId }, control)).kind !== "failure";
  }

  private async send(send: Send, request: JsonObject, control: Control): Promise<CallOutcome> {
    let reply: Reply;
    try {
      reply = await send(request, control);
    } catch (error) {
      reply = { kind: "lost", message: messageOf(error) };
    }
    const late = reply.kind === "lost" ? reply.late?.then((answer) => this.outcomeOf(answer)) : undefined;
    return { ...this.outcomeOf(reply), ...(late && { late }) };
  }

  private outcomeOf(reply: Reply): Outcome {
    const body = "body" in reply && reply.body !== undefined ? this.secrets.hide(reply.body) : undefined;
    const failure = (reason: string, message: string): Failure => {
      const said = this.secrets.hideInText(message);
      return {
        kind: "failure",
        reason,
        message: said,
        retry: true,
        acted: reason !== "unreachable",
        output: body,
        ...asideOf(body),
      };
    };
    switch (reply.kind) {
      case "ok":
      case "accepted":
        return { kind: reply.kind === "ok" ? "success" : "accepted", output: body ?? null, ...asideOf(body) };
      case "error":
        return failure("agent_error", `${reply.message}${explanationIn(body)}`);
      case "unreachable":
        return failure("unreachable", `it could not be reached (${reply.message})`);
      case "lost":
        return failure("outcome_unknown", `no answer came (${reply.message})`);
    }
  }
}

export function asideOf(body: Json | undefined): { sideEffects: Json[] } {
  const listed = member(body, "side_effects") ?? [];
  return { sideEffects: Array.isArray(listed) ? listed : [listed] };
}

function explanationIn(body: Json | undefined): string {
  const error = member(body, "error");
  const texts = [error, member(error, "message"), member(body, "message"), member(body, "text")];
  const said = texts.find((text) => typeof text === "string");
  return said ? `: ${Array.from(said.slice(0, 1000).replaceAll(/\s+/g, " ").trim()).slice(0, 300).join("")}` : "";
}
