// An agent as a worker sees it: whether it may take a call, and how the call went.
import { randomUUID } from "node:crypto";
import { messageOf } from "../errors.js";
import type { Check } from "../language/schemas/json-schema.js";
import type { CallOrder } from "../run/calls/calls.js";
import type { Fingerprints } from "../run/calls/fingerprints.js";
import type { Failed, Outcome } from "../run/tasks/outcomes.js";
import { member, type JsonObject } from "../util/json.js";
import { toJson } from "../util/values.js";
import type { AgentEntry } from "./entry.js";
import { heedErrorField, heedSchema, outcomeOf } from "./outcome.js";
import type { Control, Endpoints, Reply } from "./protocol.js";
import type { Secrets } from "./secrets/secrets.js";

/** `late` is what the agent said after all, if it answers once the call has been given up. */
export type CallOutcome = Outcome & { late?: Promise<Outcome | null> };

export function refusal(reason: string, message: string): Failed {
  return { kind: "failure", reason, message, retry: false, acted: false };
}

export class Agent {
  constructor(
    readonly entry: AgentEntry,
    private readonly endpoints: () => Promise<Endpoints>,
    private readonly checkOutput: Check | null,
    private readonly secrets: Secrets,
  ) {}

  /** The same agent, with these in place of its own endpoints. */
  playedBy(endpoints: Endpoints): Agent {
    return new Agent(this.entry, () => Promise.resolve(endpoints), this.checkOutput, this.secrets);
  }

  get canRollBack(): boolean {
    return Boolean(this.entry.rollback_endpoint);
  }

  /** What the registry vouches for. An agent is sent its task and nothing else, so its context is always fresh. */
  get effective(): JsonObject {
    const { read_only, role, model_family } = this.entry;
    return { fresh_context: true, read_only, ...(role && { role }), ...(model_family && { model_family }) };
  }

  /** Why the call must not be sent, or null. */
  refuses({ capabilities, hints, direct }: CallOrder, status = this.entry.status): Failed | null {
    const { id, read_only, serves } = this.entry;
    const refuse = (reason: string, why: string): Failed => refusal(reason, `agent '${id}' ${why}`);
    if (status !== "available")
      return { ...refuse("agent_unavailable", `has the status '${status}', not 'available'`), retry: true };
    if (direct && !this.entry.direct)
      return refuse("agent_unavailable", "has direct: false, so only workflows may call it");
    const offered = [...this.entry.capabilities, ...serves];
    const missing = capabilities.filter((needed) => !offered.includes(needed));
    if (missing.length > 0)
      return refuse("capability_mismatch", `lacks ${missing.join(", ")}; it has ${offered.join(", ") || "none"}`);
    if (member(hints, "read_only") === true && !read_only) {
      const message = `the step asks for a read-only agent, and the registry does not mark '${id}' read_only`;
      return refusal("capability_mismatch", message);
    }
    return null;
  }

  /** By these, a later result is cleared of the secrets that go with this request. */
  fingerprintsFor(request: JsonObject): Fingerprints {
    return this.secrets.of(request).fingerprints();
  }

  async call(request: JsonObject, control: Control): Promise<CallOutcome> {
    const secrets = this.secrets.of(request);
    const judge = (reply: Reply): Outcome => this.judge(reply, secrets);
    const reply = await this.send("call", request, control);
    const late =
      reply.kind === "lost" ? reply.late?.then((answer) => (answer.kind === "lost" ? null : judge(answer))) : undefined;
    return { ...judge(reply), ...(late && { late }) };
  }

  async rollBack(request: JsonObject, control: Control): Promise<Outcome> {
    if (!this.canRollBack) return refusal("agent_error", `agent '${this.entry.id}' no longer has a rollback endpoint`);
    const answer = await this.send("rollBack", this.secrets.restore(request), control);
    const reply = heedErrorField(answer, this.entry.error_field);
    if (reply.kind === "accepted")
      return { ...refusal("agent_error", "it answered 202, so the rollback is not done yet"), retry: true };
    // Nobody needs the result of a rollback.
    if (reply.kind === "unusable") return { kind: "success", output: null };
    return outcomeOf(reply, this.secrets);
  }

  /** The outcome of a call that was lost, or else the agent's word for why there is none. */
  async statusOf(request: JsonObject, control: Control): Promise<Outcome | "not_happened" | "unknown"> {
    // The stand-ins in what was recorded are invoq's own, and not text that the caller wrote.
    const secrets = this.secrets.of({ ...request, side_effects: null });
    const { output: _, ...question } = this.secrets.restore(request);
    const reply = heedErrorField(await this.send("status", question, control), this.entry.error_field);
    if (reply.kind === "accepted") return "unknown";
    if (reply.kind !== "ok") return outcomeOf(reply, secrets);
    const outcome = member(reply.body, "outcome");
    if (outcome === "not_happened" || outcome === "unknown") return outcome;
    if (outcome !== "happened")
      return refusal("agent_error", `its "outcome" is none of happened, not_happened and unknown`);
    const output = member(reply.body, "output");
    const judged = this.judge({ kind: "ok", body: output ?? {} }, secrets);
    // An output that is left out is the endpoint's fault, and says nothing against the call.
    return judged.kind === "failure" && output !== null ? { ...judged, isFinal: true } : judged;
  }

  async isAlive(callId: string, withinMs: number): Promise<boolean> {
    const signal = AbortSignal.timeout(Math.min(withinMs, 30_000));
    const control = { signal, idempotencyKey: randomUUID(), recordEffect: () => Promise.resolve() };
    const { kind } = await this.send("probe", { call_id: callId }, control);
    return kind === "ok" || kind === "accepted" || kind === "unusable";
  }

  private judge(reply: Reply, secrets: Secrets): Outcome {
    return outcomeOf(heedSchema(heedErrorField(reply, this.entry.error_field), this.checkOutput), secrets);
  }

  private async send(endpoint: keyof Endpoints, request: JsonObject, control: Control): Promise<Reply> {
    const recordEffect = (effect: unknown): Promise<void> =>
      control.recordEffect(this.secrets.of(request).mask("result").hide(toJson(effect, "the effect")));
    let sent = false;
    try {
      const send = (await this.endpoints())[endpoint];
      if (!send) return { kind: "refused", message: "it has no such endpoint" };
      control.signal.throwIfAborted();
      sent = true;
      return await send(request, { ...control, recordEffect });
    } catch (error) {
      return { kind: sent ? "lost" : "unreachable", message: messageOf(error) };
    }
  }
}
