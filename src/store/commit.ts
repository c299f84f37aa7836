// The one script that changes a run: a compare-and-set on its revision, with all that goes with the change.
import { z } from "zod";
import type { Connection } from "./connection.js";
import { Script, type Argument, type Command } from "./scripts.js";

/** The commit goes ahead only if the command's reply, as text, is `expected`. A nil reply reads "false". */
export interface Guard {
  command: Command;
  expected: string;
}

/** Commands to run in a commit, and the conditions on which it is made. */
export interface Along {
  guards: Guard[];
  commands: Command[];
}

export interface Commit extends Along {
  key: string;
  /** The revision that the change was made from; 0 for a new run. */
  rev: number;
  /** Unique to this commit. */
  token: string;
}

// Redis never rolls a script back, so every check comes before the first write. When memory is short it refuses
// that write, the HSET, and with it the whole commit.
const script = new Script(
  z.enum(["committed", "stale", "refused"]),
  `
local stored = redis.call('HMGET', KEYS[1], 'rev', 'token')
if stored[2] == ARGV[2] then return 'committed' end -- sent again after its reply was lost
if (stored[1] or '0') ~= ARGV[1] then return 'stale' end
local at = 4
local function next()
  local last = at + ARGV[at]
  local reply = redis.call(unpack(ARGV, at + 1, last))
  at = last + 1
  return reply
end
for _ = 1, ARGV[3] do
  local expected = ARGV[at]
  at = at + 1
  if tostring(next()) ~= expected then return 'refused' end
end
redis.call('HSET', KEYS[1], 'rev', ARGV[1] + 1, 'token', ARGV[2])
while at <= #ARGV do next() end
return 'committed'`,
);

export function commit(connection: Connection, change: Commit): Promise<"committed" | "stale" | "refused"> {
  const args: Argument[] = [change.rev, change.token, change.guards.length];
  for (const { expected, command } of change.guards) args.push(expected, command.length, ...command);
  for (const command of change.commands) args.push(command.length, ...command);
  return script.run(connection, change.key, args);
}

/** Lua unpacks only so many values at once, so a long command is cut into several. Pairs stay together. */
export function inBatches(name: string, key: string, args: Argument[]): Command[] {
  const commands: Command[] = [];
  for (let from = 0; from < args.length; from += 1000) commands.push([name, key, ...args.slice(from, from + 1000)]);
  return commands;
}
