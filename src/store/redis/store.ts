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
  /** The revision that the change was made from; empty for a new run. */
  from: string;
  /** The one that its commands store. Unique rather than counted, so that no replica can seem to be at the same one. */
  to: string;
}

// Redis never rolls a script back, so every check comes before the first write. When memory is short it refuses
// that write, and with it the whole commit.
const script = new Script(
  z.enum(["committed", "stale", "refused"]),
  `
  local stored = redis.call('HGET', KEYS[1], 'rev') or ''
  if stored == ARGV[2] then return 'committed' end -- sent again after its reply was lost
  if stored ~= ARGV[1] then return 'stale' end

  local at, guards = 4, tonumber(ARGV[3])
  while at <= #ARGV do
    local last = at + ARGV[at]
    local reply = redis.call(unpack(ARGV, at + 1, last))
    at = last + 1
    if guards > 0 then
      if tostring(reply) ~= ARGV[at] then return 'refused' end
      at, guards = at + 1, guards - 1
    end
  end
  return 'committed'`,
);

export function commit(connection: Connection, change: Commit): Promise<"committed" | "stale" | "refused"> {
  const args: Argument[] = [change.from, change.to, change.guards.length];
  for (const { command, expected } of change.guards) args.push(command.length, ...command, expected);
  for (const command of change.commands) args.push(command.length, ...command);
  return script.run(connection, change.key, args);
}

/** Lua unpacks only so many values at once, so a long command is cut into several. Pairs stay together. */
export function inBatches(name: string, key: string, args: Argument[]): Command[] {
  const commands: Command[] = [];
  for (let from = 0; from < args.length; from += 1000) commands.push([name, key, ...args.slice(from, from + 1000)]);
  return commands;
}
