// Statuses that an operator has given agents, which hold on all workers.
import type { RunStore } from "../../store/run-store.js";

/** Null leaves the agent's status to the registry. */
export async function setAgentStatus(store: RunStore, agent: string, status: string | null): Promise<void> {
  const { agentStatuses } = store.keys;
  await store.commit({
    writes: [status === null ? ["HDEL", agentStatuses, agent] : ["HSET", agentStatuses, agent, status]],
  });
}

export async function agentStatuses(store: RunStore): Promise<Map<string, string>> {
  return new Map(Object.entries(await store.hash(store.keys.agentStatuses)));
}
