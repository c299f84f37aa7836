// The part of a commit that adds and ends jobs, as BullMQ's own scripts would. It relies on their key layout.
import { LEFTOVER_MS, onlySleeps, type JobChanges, type JobPlan } from "../job-queue.js";
import type { Keys } from "../keys.js";
import { LOCK_MARGIN_MS } from "./locks.js";
import { ENDINGS, isAtFront, LONGEST_DELAY_MS, MOST_EVENTS } from "./options.js";
import { bullPriorityOf } from "./ranks.js";

const OPTIONS = { ...ENDINGS.remove, rdof: true, attempts: 0 };

/** Defines `restrictedQueueIn(jobs)` and `changeJobs(jobs)`, for what `encodeChanges` has made. */
export const CHANGE_JOBS = `
local call = redis.call
local function emit(queue, ...) call('XADD', queue .. ':events', 'MAXLEN', '~', '${MOST_EVENTS}', '*', 'event', ...) end

-- A dashboard may have paused or limited it, and only BullMQ knows when a job may then start.
local function restrictedQueueIn(jobs)
  for _, job in ipairs(jobs.added) do
    local limits = job.token and call('HMGET', jobs.prefix .. job.queue .. ':meta', 'paused', 'concurrency', 'max')
    if limits and (limits[1] or limits[2] or limits[3]) then return job.queue end
  end
end

local function enqueue(queue, id, priority, push)
  if priority == 0 then call(push, queue .. ':wait', id)
  else call('ZADD', queue .. ':prioritized', priority * 2 ^ 32 + call('INCR', queue .. ':pc') % 2 ^ 32, id) end
  call('ZADD', queue .. ':marker', '0', '0')
  emit(queue, 'waiting', 'jobId', id)
end

local function delay(queue, id, due)
  call('ZADD', queue .. ':delayed', due * 4096, id)
  call('ZADD', queue .. ':marker', call('ZRANGE', queue .. ':delayed', 0, 0, 'WITHSCORES')[2] / 4096, '1')
  emit(queue, 'delayed', 'jobId', id, 'delay', due)
end

local function sleep(queue, id, now)
  call('ZADD', queue .. ':waiting-children', now, id)
  emit(queue, 'waiting-children', 'jobId', id)
end

local function wake(queue, id) enqueue(queue, id, tonumber(call('HGET', queue .. ':' .. id, 'priority')) or 0, 'RPUSH') end

local function changeJobs(jobs)
  local prefix, now, hasChildren, loose, orphaned = jobs.prefix, jobs.now, {}, {}, {}

  local function add(job, isParent)
    local queue, id, parent = prefix .. job.queue, job.id, job.parent
    local key = queue .. ':' .. id
    local exists = hasChildren[key] or not job.token and call('EXISTS', key) == 1
    if isParent then hasChildren[key] = true end
    if isParent and exists then return key end
    local parentKey = parent and add(parent, true)
    if parent then call('SADD', parentKey .. ':dependencies', key) end
    if exists then return key end

    local options = job.isAtFront and '${JSON.stringify({ ...OPTIONS, lifo: true })}' or '${JSON.stringify(OPTIONS)}'
    local fields = { 'name', job.name, 'data', job.data, 'opts', options, 'timestamp', now, 'delay', job.delay, 'priority', job.priority }
    if parent then
      fields[13], fields[14], fields[15] = 'parentKey', parentKey, 'parent'
      fields[16] = '{"id":"' .. parent.id .. '","queueKey":"' .. prefix .. parent.queue .. '","rdof":true}'
    end
    local n = #fields
    if job.token then fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4] = 'processedOn', now, 'ats', '1' end
    call('HSET', key, unpack(fields))
    emit(queue, 'added', 'jobId', id, 'name', job.name)
    if job.token then
      call('SET', key .. ':lock', job.token, 'PX', job.lockMs)
      call('LPUSH', queue .. ':active', id)
      emit(queue, 'active', 'jobId', id, 'prev', 'waiting')
    elseif isParent and job.onlySleeps then sleep(queue, id, now)
    elseif job.delay ~= '0' then delay(queue, id, now + job.delay)
    else enqueue(queue, id, tonumber(job.priority), job.isAtFront and 'RPUSH' or 'LPUSH') end
    return key
  end

  local function isChildless(key) return not hasChildren[key] and call('EXISTS', key .. ':dependencies') == 0 end

  local function remove(name, id)
    local queue = prefix .. name
    local key = queue .. ':' .. id
    if not isChildless(key) then return end
    if not loose[key] and call('EXISTS', key .. ':lock') == 1 then
      return call('ZADD', jobs.leftovers, jobs.lookAgainAt, name .. '/' .. id)
    end
    local parentKey = call('HGET', key, 'parentKey')
    if call('DEL', key, key .. ':processed', key .. ':logs') == 0 then return end
    if loose[key] or call('ZREM', queue .. ':waiting-children', id) == 1 then
      emit(queue, 'completed', 'jobId', id, 'returnvalue', 'null', 'prev', 'active')
    else
      if call('ZREM', queue .. ':delayed', id) + call('ZREM', queue .. ':prioritized', id) == 0 then
        call('LREM', queue .. ':wait', -1, id)
      end
      emit(queue, 'removed', 'jobId', id)
    end
    loose[key] = nil
    if parentKey and call('SREM', parentKey .. ':dependencies', key) == 1 then orphaned[#orphaned + 1] = parentKey end
  end

  for _, job in ipairs(jobs.added) do add(job) end
  for _, job in ipairs(jobs.left) do
    local queue, id, token = prefix .. job[1], job[2], job[3]
    local key = queue .. ':' .. id
    if call('GET', key .. ':lock') == token then
      call('DEL', key .. ':lock')
      call('LREM', queue .. ':active', '-1', id)
      loose[key] = { queue, id }
    end
  end
  for _, job in ipairs(jobs.done) do remove(job[1], job[2]) end
  for _, key in ipairs(orphaned) do
    if isChildless(key) then
      local queue, id = string.match(key, '^(.*):(.*)$')
      if call('ZREM', queue .. ':waiting-children', id) == 1 then wake(queue, id) end
    end
  end
  for key, job in pairs(loose) do
    if isChildless(key) then wake(job[1], job[2]) else sleep(job[1], job[2], now) end
  end
end`;

/** @param now On Redis's clock. BullMQ itself goes by the wall clocks of its workers. */
export function encodeChanges(keys: Keys, { added = [], left = [], done = [] }: JobChanges, now: number): string {
  return JSON.stringify({
    prefix: `${keys.queues}:`,
    now: String(Date.now()),
    added: added.map(encodePlan),
    left: left.map(({ queue, id, lease }) => [queue, id, lease.token]),
    done: done.map(({ queue, id }) => [queue, id]),
    leftovers: keys.leftovers,
    lookAgainAt: now + LEFTOVER_MS,
  });
}

/** Numbers are text, which Lua is slow to make. */
function encodePlan(plan: JobPlan): object {
  const { queue, id, name, data, delayMs, priority, parent, lease } = plan;
  return {
    queue,
    id,
    name,
    data: JSON.stringify(data),
    delay: String(Math.min(delayMs, LONGEST_DELAY_MS)),
    priority: String(priority ? bullPriorityOf(priority) : 0),
    isAtFront: isAtFront(plan) || undefined,
    onlySleeps: onlySleeps(plan) || undefined,
    token: lease?.token,
    lockMs: lease && String(lease.durationMs + LOCK_MARGIN_MS),
    parent: parent ? encodePlan(parent) : undefined,
  };
}
