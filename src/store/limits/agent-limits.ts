// Whether a call may be sent now: the operator's say, and the agent's limits, which hold across all workers.
import { z } from "zod";
import type { LockHolder, Task } from "../../run/run.js";
import type { Keys } from "../keys.js";
import { NOW, Script, type Command } from "../redis/scripts.js";
import type { RunStore } from "../run-store.js";
import { readHead } from "../runs/view.js";

export interface Limits {
  concurrency?: number | undefined;
  rate_limit?: { max: number; per: number } | undefined;
}

export interface Request {
  agent: string;
  runId: string;
  call: number | undefined;
  deadline: number;
}

export type Admission = { status: string } | { waitMs: number };

// Calls are let in in the order they first asked. One that has to wait is told when to ask again: the further back in
// the line, the later, so a long line costs little. The commit that ends a call gives up its place. The lease is for
// a worker that asks for a call just as it is cancelled, and then dies. One that has lost its job changes nothing, since
// the call may be in flight elsewhere.
const script = new Script(
  z.union([z.string(), z.number()]),
  `${NOW}
local statuses, line, running, leases, starts = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local agent, call, ends = ARGV[5], ARGV[6], ARGV[7]
local concurrency, max, per = tonumber(ARGV[8]), tonumber(ARGV[9]), tonumber(ARGV[10])
local lock, token = ARGV[11], ARGV[12]
local status = redis.call('HGET', statuses, agent)
if status then return status end
if not concurrency and not max then return 0 end
if redis.call('GET', lock) ~= token then return 1000 end

for _, lapsed in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 100)) do
  redis.call('ZREM', leases, lapsed)
  redis.call('ZREM', line, lapsed)
  redis.call('SREM', running, lapsed)
end
redis.call('SREM', running, call)
redis.call('ZADD', line, 'NX', time[1] * 1000000 + time[2], call)
local ahead = redis.call('ZRANK', line, call)
local wait = 0
if concurrency and ahead >= concurrency - redis.call('SCARD', running) then
  wait = 50 + 20 * math.floor(ahead / concurrency)
end
if max then
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', now - per)
  local excess = ahead + redis.call('ZCARD', starts) - max
  if excess >= 0 then
    local oldest = redis.call('ZRANGE', starts, 0, 0, 'WITHSCORES')[2]
    wait = math.max(wait, 20, (oldest and oldest + per - now or 0) + math.floor(excess / max) * per)
  end
end
if wait > 0 then
  redis.call('ZADD', leases, now + wait + 60000, call)
  return wait
end
redis.call('ZREM', line, call)
redis.call('SADD', running, call)
redis.call('ZADD', leases, ends, call)
if max then
  redis.call('ZADD', starts, now, call .. ' ' .. now)
  redis.call('PEXPIRE', starts, per)
end
return 0`,
);

/** A place is held for this long past the call's deadline, if nothing gives it up. */
const LEASE_MARGIN_MS = 60_000;

function placeOf(runId: string, call: number | undefined): string {
  return `${runId} ${call ?? ""}`;
}

/** A `waitMs` of 0 has taken a place. */
export async function admit(
  { connection, keys, jobs }: RunStore,
  { agent, runId, call, deadline }: Request,
  { concurrency, rate_limit }: Limits,
  asker: LockHolder,
): Promise<Admission> {
  const places = (["line", "running", "leases", "starts"] as const).map((part) => keys.limit(agent, part));
  // A recheck has no call of its own that could give a place up again, so it takes none.
  const limits = call === undefined ? ["", "", ""] : [concurrency ?? "", rate_limit?.max ?? "", rate_limit?.per ?? ""];
  const args = [...places, agent, placeOf(runId, call), deadline + LEASE_MARGIN_MS, ...limits];
  const reply = await script.run(connection, keys.agentStatuses, [...args, jobs.lockKeyOf(asker), asker.lock]);
  return typeof reply === "string" ? { status: reply } : { waitMs: reply };
}

function callOf(task: Task): { agent: string; call: number } | null {
  if (task.kind !== "work" && task.kind !== "callback") return null;
  return task.agent !== undefined && task.call !== undefined ? { agent: task.agent, call: task.call } : null;
}

function hasCall(tasks: Task[], call: number): boolean {
  return tasks.some((task) => callOf(task)?.call === call);
}

/** Gives up the places of the calls that a transition has ended. */
export function releases(keys: Keys, runId: string, before: Task[], after: Task[]): Command[] {
  return before.flatMap((was) => {
    const ended = callOf(was);
    if (!ended || hasCall(after, ended.call)) return [];
    return release(keys, runId, ended);
  });
}

function release(keys: Keys, runId: string, { agent, call }: { agent: string; call: number }): Command[] {
  const place = placeOf(runId, call);
  return [
    ["ZREM", keys.limit(agent, "line"), place],
    ["SREM", keys.limit(agent, "running"), place],
    ["ZREM", keys.limit(agent, "leases"), place],
  ];
}

/** For a call that was cancelled while it was asking. One that goes on, with whichever worker, keeps its place. */
export async function withdraw(store: RunStore, { agent, runId, call }: Request): Promise<void> {
  if (call === undefined || hasCall((await readHead(store, runId))?.tasks ?? [], call)) return;
  const commands = release(store.keys, runId, { agent, call });
  await store.connection.use((redis) => Promise.all(commands.map(([name, ...args]) => redis.call(name, args))));
}
