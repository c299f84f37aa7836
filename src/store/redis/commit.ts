// The script that makes a commit, and its arguments.
import { z } from "zod";
import { CHANGE_JOBS, encodeChanges } from "../bullmq/changes.js";
import type { Keys } from "../keys.js";
import { NOTICED, RECALL } from "../marks.js";
import type { Commit } from "../run-store.js";
import { Script } from "./scripts.js";
import type { Stamp } from "./stamps.js";

const outcome = z.enum(["committed", "stale", "refused"]);
const stamp = z.coerce.number();

// Redis never rolls a script back, so every check comes before the first write. When memory is short it refuses
// that write, and with it the whole commit.
// Each commit leaves its process's stamp, so the next can tell whether Redis still has it: see `stamps.ts`.
export const COMMIT = new Script(
  z.union([outcome, z.tuple([outcome, z.tuple([stamp, stamp, stamp]), z.string().optional()])]),
  `${CHANGE_JOBS}
local commits, process, acknowledged, stamp = ARGV[4], ARGV[5], tonumber(ARGV[6]), ARGV[7]
local stamps = call('ZMSCORE', commits, process, '${NOTICED}', '${RECALL}')
local isBehind = (tonumber(stamps[1]) or 0) < acknowledged
local function answer(outcome) return (isBehind or stamps[2] or stamps[3]) and { outcome, stamps } or outcome end

if ARGV[2] ~= '' then
  local stored = call('HGET', KEYS[1], 'rev') or ''
  if stored == ARGV[2] then return answer('committed') end -- sent again after its reply was lost
  if stored ~= ARGV[1] then return answer('stale') end
end
local jobs = ARGV[8] ~= '' and cjson.decode(ARGV[8])
local restricted = jobs and restrictedQueueIn(jobs)
if restricted then return { 'stale', stamps, restricted } end
local at, guards, count = 9, tonumber(ARGV[3]), #ARGV
while at <= count do
  local last, reply = at + ARGV[at]
  if ARGV[at + 1] ~= 'ZREM_UNLESS' then reply = call(unpack(ARGV, at + 1, last))
  elseif call('EXISTS', ARGV[last]) == 0 then call('ZREM', ARGV[at + 2], ARGV[at + 3]) end
  at = last + 1
  if guards > 0 then
    if tostring(reply) ~= ARGV[at] then return answer('refused') end
    at, guards = at + 1, guards - 1
  end
end
if jobs then changeJobs(jobs) end
if stamp ~= '0' and not isBehind then call('ZADD', commits, 'GT', stamp, process) end
return answer('committed')`,
);

export function argumentsOf(keys: Keys, commit: Commit, stamp: Stamp, now: number): (string | number)[] {
  const { revision, guards = [], writes, jobs } = commit;
  const args = [revision?.from ?? "", revision?.to ?? "", guards.length];
  args.push(keys.commits, stamp.process, stamp.acknowledged, stamp.own, jobs ? encodeChanges(keys, jobs, now) : "");
  // To Lua, nil reads "false".
  for (const { read, expected } of guards) args.push(read.length, ...read, expected ?? "false");
  for (const write of writes) args.push(write.length, ...write);
  return args;
}
