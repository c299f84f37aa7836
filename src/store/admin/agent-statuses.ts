// Statuses that an operator has given agents, which hold on all workers.
import type { RunStore } from "../run-store.js";

/** Null leaves the agent's status to the registry. */
export async function setAgentStatus(
  { connection, keys }: RunStore,
  agent: string,
  status: string | null,
): Promise<void> {
  await connection.use((redis) =>
    status === null ? redis.hdel(keys.agentStatuses, agent) : redis.hset(keys.agentStatuses, agent, status),
  );
}

export async function agentStatuses({ connection, keys }: RunStore): Promise<Map<string, string>> {
  return new Map(Object.entries(await connection.use((redis) => redis.hgetall(keys.agentStatuses))));
}
