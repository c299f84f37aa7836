import { InvoqError } from "../errors.js";
import { agentStatuses, setAgentStatus } from "../operations/admin/agent-statuses.js";
import { currentCatalog } from "../operations/admin/catalogs.js";
import { findHandoff, keepHandoff, type Handoff } from "../operations/admin/handoffs.js";
import { listWorkers } from "../operations/admin/presence.js";
import { runsStartingWith } from "../operations/runs/lists.js";
import { update } from "../operations/runs/update.js";
import { view } from "../operations/runs/view.js";
import { callBack } from "../run/calls/callbacks.js";
import { calls } from "../run/calls/calls.js";
import { callDocument, type CallDocument } from "../run/documents/effects.js";
import { parseId } from "../run/ids.js";
import type { RunStore } from "../store/run-store.js";
import { digest } from "../util/digest.js";
import { name, parse } from "../util/options.js";
import { hint } from "../util/suggest.js";
import { completion, failure, lateCallError, type FailOptions, type Reported } from "./call-reports.js";
import { CALL, resolveWithin } from "./resolve.js";

export interface AgentDocument {
  id: string;
  /** `unknown`, like the nulls below, when no running worker has the agent in its registry. */
  status: string;
  protocol: string | null;
  capabilities: string[];
  queue: string;
  can_roll_back: boolean | null;
}

export class Agents {
  /** @internal */
  constructor(private readonly store: RunStore) {}

  async list(): Promise<AgentDocument[]> {
    const { store } = this;
    const [{ catalog }, { alive }, overrides] = await Promise.all([
      currentCatalog(store),
      listWorkers(store),
      agentStatuses(store),
    ]);
    const unknown = { status: "unknown", protocol: null, capabilities: [], can_roll_back: null };
    const known: AgentDocument[] = [
      ...catalog.agents.map(({ id, queue }) => ({ id, queue, ...unknown })),
      ...alive.flatMap(({ agents }) => agents),
    ];
    const latest = new Map(known.map((agent) => [agent.id, agent]));
    return [...latest.values()].map((agent) => ({ ...agent, status: overrides.get(agent.id) ?? agent.status }));
  }

  /**
   * Any status but `available` takes the agent out of service on all workers. Its rollbacks are still sent.
   * `available` lifts that, and cannot overrule the registry.
   */
  async status(id: string, status: string): Promise<AgentDocument> {
    const wanted = parse(name, status, "status");
    await this.find(id);
    await setAgentStatus(this.store, id, wanted === "available" ? null : wanted);
    const agent = await this.find(id);
    if (wanted !== "available" || agent.status === "available" || agent.status === "unknown") return agent;
    throw new InvoqError(
      "conflict",
      `the registry gives agent '${id}' the status '${agent.status}'; change it there, and restart the workers`,
    );
  }

  private async find(id: string): Promise<AgentDocument> {
    const agents = await this.list();
    const ids = agents.map((agent) => agent.id);
    const agent = agents[ids.indexOf(id)];
    if (!agent) throw new InvoqError("not_found", `there is no agent '${id}'; ${hint(id, ids, "the registry has")}`);
    return agent;
  }

  /** @internal Whether `token` is the `callback_token` that this call was sent with. It opens no other. */
  async opens(callId: string, token: string): Promise<boolean> {
    const { runId } = parseId(callId) ?? {};
    if (runId === undefined || (await runsStartingWith(this.store, runId))[0] !== runId) return false;
    const { cells } = await view(this.store, runId);
    return calls.all(cells).some(({ id, callbackDigest }) => id === callId && callbackDigest === digest(token));
  }

  /** Gives the result of a call that its agent accepted with a 202. Safe to send twice. */
  async complete(callId: string, result?: unknown): Promise<CallDocument> {
    return this.callBack(callId, completion(result));
  }

  /** Says that such a call has failed, which rolls it back. `result` may list its `side_effects`. */
  async fail(callId: string, options?: FailOptions): Promise<CallDocument> {
    return this.callBack(callId, failure(options));
  }

  private async callBack(id: string, { reply, judge }: Reported): Promise<CallDocument> {
    const { store } = this;
    const { runId, number } = await resolveWithin(store, id, CALL);
    const call = await update(store, runId, ({ cells }) => calls.get(cells, number));
    const from = { agent_id: call.agent, call_id: call.id, run_id: runId };
    const judged = await judge(call);
    const handoff = call.state === "running" ? await keepHandoff(store, from, judged.output) : undefined;
    const outcome = { ...judged, handoff };

    const counted = await update(store, runId, (ctx) => callBack(ctx, number, digest(reply), outcome), {
      durable: true,
    });
    const document = await update(store, runId, (ctx) => callDocument(ctx, calls.get(ctx.cells, number)));
    if (counted) return document;
    throw lateCallError(document);
  }

  async handoff(id: string): Promise<Handoff> {
    const handoff = await findHandoff(this.store, id);
    if (!handoff)
      throw new InvoqError(
        "not_found",
        `there is no handoff ${JSON.stringify(id)}; "invoq inbox list --all" names them, as in H-001`,
      );
    return handoff;
  }
}
