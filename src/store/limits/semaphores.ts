// The lines of `x-concurrency` and `x-for-each`. A line is a list of tickets in the order they were committed; whoever
// is within the limit from its head has a place. The commit that ends a run takes its tickets out, so none leaks.
import { z } from "zod";
import { unlessGone } from "../../errors.js";
import { listsAbove, type Run, type Task, type Slot } from "../../run/run.js";
import { itemSemaphoreOf, grant } from "../../run/semaphores.js";
import type { Keys } from "../keys.js";
import { Script, type Command } from "../redis/scripts.js";
import type { Guard } from "../redis/store.js";
import type { RunStore } from "../run-store.js";

/** In the set of a line's holders, says that nobody else is to be let in, and that no item may start an effect. */
const CLOSED = "closed";
/** The committer serves a line at once. This is when the sweep does, in case it died. */
const FOLLOW_UP_MS = 1000;

function memberOf(runId: string, { id, limit }: Slot): string {
  return `${limit} ${runId} ${id}`;
}

/** The lines that a transition has joined or left. */
export function semaphoresChanged(before: Slot[], after: Slot[]): string[] {
  const only = (these: Slot[], not: Slot[]): Slot[] => these.filter(({ id }) => !not.some((other) => other.id === id));
  return [...new Set([...only(before, after), ...only(after, before)].map(({ line }) => line))];
}

export function lineWrites(keys: Keys, runId: string, before: Slot[], after: Slot[], now: number): Command[] {
  const commands: Command[] = [];
  if (before.length + after.length === 0) return commands;
  for (const was of before.filter(({ id }) => !after.some((ticket) => ticket.id === id))) {
    commands.push(
      ["LREM", keys.line(was.line), 1, memberOf(runId, was)],
      ["SREM", keys.holders(was.line), memberOf(runId, was)],
    );
  }
  for (const ticket of after) {
    const was = before.find(({ id }) => id === ticket.id);
    if (!was) commands.push(["RPUSH", keys.line(ticket.line), memberOf(runId, ticket)]);
    if (ticket.granted && !was?.granted) commands.push(["SADD", keys.holders(ticket.line), memberOf(runId, ticket)]);
  }
  return [
    ...commands,
    ...semaphoresChanged(before, after).map((line): Command => ["ZADD", keys.lines, now + FOLLOW_UP_MS, line]),
  ];
}

export function closing(keys: Keys, line: string): Command {
  return ["SADD", keys.holders(line), CLOSED];
}

/** Items are cancelled later, by a job. This bars them from the commit that stops their step. */
export function closings(keys: Keys, runId: string, before: Task[], after: Task[]): Command[] {
  const stopping = (tasks: Task[]): number[] =>
    tasks.flatMap((task) => (task.kind === "fan" && task.stopping ? task.id : []));
  return stopping(after)
    .filter((task) => !stopping(before).includes(task))
    .map((task) => closing(keys, itemSemaphoreOf({ run: runId, task })));
}

/** Has a commit refused if the run is an item of a step that has been stopped. */
export function unlessStopped(keys: Keys, run: Run): Guard[] {
  const lines = listsAbove(run).map(itemSemaphoreOf);
  return lines.map((line) => ({ command: ["SISMEMBER", keys.holders(line), CLOSED], expected: "0" }));
}

// Each ticket carries the limit of its own catalog version. A line leaves the agenda only when nobody is owed a place.
const owed = new Script(
  z.array(z.string()),
  `
local line, holders, agenda = KEYS[1], ARGV[1], ARGV[2]
local owed = {}
local head = redis.call('LINDEX', line, 0)
if head and redis.call('SISMEMBER', holders, '${CLOSED}') == 0 then
  for position, ticket in ipairs(redis.call('LRANGE', line, 0, string.match(head, '^%d+') - 1)) do
    local within = position <= tonumber(string.match(ticket, '^%d+'))
    if within and redis.call('SISMEMBER', holders, ticket) == 0 then owed[#owed + 1] = ticket end
  end
end
if #owed == 0 then redis.call('ZREM', agenda, ARGV[3]) end
return owed`,
);

const ticket = z.tuple([z.string(), z.string(), z.coerce.number()]);

/** Tells the runs that have reached a place. */
export async function serveLine(store: RunStore, line: string): Promise<void> {
  const { connection, keys, records } = store;
  const tell = async (member: string): Promise<void> => {
    const [, runId, id] = ticket.parse(member.split(" "));
    const granted = await unlessGone(records.change(runId, (ctx) => grant(ctx, id)));
    // Somebody has deleted the run by hand.
    if (granted === undefined) await connection.use((redis) => redis.lrem(keys.line(line), 1, member));
  };
  for (;;) {
    const members = await owed.run(connection, keys.line(line), [keys.holders(line), keys.lines, line]);
    if (members.length === 0) return;
    await Promise.all(members.map(tell));
  }
}
