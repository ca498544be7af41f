-- Advances the service clock and fires the timers that are due. The clock runs for as long as some
-- caller that can do the list's work keeps ticking. Other callers leave it alone, and fire only the
-- wall clock's timers.
--
-- Arguments: replica, if the caller is one; outage, if it lacks a server; bystander, if it does
--   none of the work, which counts only on a list that a replica has served; limit, of timers on
--   each clock; free, the bytes that one owner may store in Redis as it is now, or -1 for any number.
-- Reply: {more (1 if it has left work for the next call), overdue_tasks (each as REQUEST:TASK, for the
--   caller to reject)}.
-- Refusals: none.
-- Needs: when_full, events, lanes, dormant, start, stop, arrays, after, forget, usage, regroup

if arg.replica then call('HSETNX', key.meta, 'served', 1) end
local runs_clock = not arg.outage and not (arg.bystander and call('HEXISTS', key.meta, 'served') == 1)
if runs_clock then
  local gap = now - (tonumber(call('HGET', key.meta, 'tick')) or now)
  if gap > longest_tick then call('HINCRBY', key.meta, 'lost', format_int(gap)) end
end
call(runs_clock and 'HSET' or 'HSETNX', key.meta, 'tick', format_int(now))
call('HSETNX', key.meta, 'format', 1) -- raised by whatever first stores more
if arg.free then save({ key = key.meta }, { free = arg.free >= 0 and arg.free }) end

-- A replica of the first release moves a request on without counting it out of those that run.
local runner = call('SRANDMEMBER', key.running)
if runner and not call('ZSCORE', key.in_state('starting'), runner) then call('SREM', key.running, runner) end

end_stray_charges()

local fire = {}

fire.array, fire.forget, fire.displace = advance_array, forget_request, displace_request

function fire.ready(r)
  if r.state == 'waiting' then end_hold(r) end
end

function fire.wait(r)
  if r.state ~= 'waiting' or r.total and r.admitted then return end
  local detail = 'not admitted within its max_wait of ' .. r.max_wait / 1000 .. 's'
  stop_request(r, 'failed', detail, encode_object({ class = 'permanent', reason = 'wait_timeout', detail = detail }))
end

fire['idle-warning'] = function(r)
  local e = load_environment(r.environment)
  local left = math.min(e.warn, e.idle)
  emit_event(r, 'warning', encode_object({ reason = 'idle', remaining_ms = left, idle_ms = e.idle - left,
    detail = (e.sleeps and not r.parent and 'will sleep in ' or 'will be released in ') .. left / 1000 .. 's unless it is used' }))
end

-- Being depended on counts as being used, but one that sleeps does not keep another awake.
function fire.idle(r)
  local e = load_environment(r.environment)
  local sleeps = e.sleeps and not r.parent
  if sleeps and why_not_sleep(r) or not sleeps and call('EXISTS', key.dependants(r.id)) == 1 then return restart_idle_timers(r, e) end
  stop_request(r, sleeps and 'asleep' or 'released', 'idle for ' .. e.idle / 1000 .. 's')
end

function fire.asleep(r)
  if call('EXISTS', key.dependants(r.id)) == 1 then return time_sleep(r) end
  stop_request(r, 'released', 'it slept for as long as its max_sleep allows')
end

fire['expire-warning'] = function(r)
  local left = math.max(r.expires - now, 0)
  emit_event(r, 'warning', encode_object({ reason = 'expiry', remaining_ms = left,
    detail = 'its lease ends in ' .. math.ceil(left / 1000) .. 's' }))
end

function fire.expire(r)
  stop_request(r, 'released', r.deadline and tonumber(r.deadline) <= now and 'its invitation ended' or 'its lease ended')
end

function fire.trim(r)
  if not delete_events(r, 'trim') then call('ZADD', key.timers, format_int(now), 'trim:/' .. r.id) end
end

local fired, tasks = 0, {}
local function fire_due(timers, time_now)
  for _, timer in ipairs(call('ZRANGEBYSCORE', timers, '-inf', format_int(time_now), 'LIMIT', 0, arg.limit)) do
    local kind, subject = string.match(timer, '^(.-):(.*)$')
    if kind == 'task' then
      tasks[#tasks + 1] = subject -- deciding the task removes the timer
    elseif not has_read_enough() and call('ZREM', timers, timer) == 1 then -- or one fired before it cancelled it
      fired = fired + 1
      if kind == 'unpark' then
        unpark(subject)
      elseif kind == 'followers' then
        wake_followers(subject)
      else
        local r = load_request(kind == 'trim' and string.sub(subject, 2) or subject)
        if r then fire[kind](r) end
      end
    end
  end
end

-- redate_ended gives some of the requests that have ended a new keep_ended, and reports whether more remain.
local function redate_ended()
  local cursor = call('HGET', key.meta, 'redate')
  if not cursor then return false end
  local scan, keep = call('ZSCAN', key.timers, cursor, 'MATCH', 'forget:*', 'COUNT', 200), setting('keep_ended')
  for i = 1, #scan[2], 2 do
    local ended = call('HGET', key.request(string.sub(scan[2][i], #'forget:' + 1)), 'ended')
    if ended then call('ZADD', key.timers, format_int(ended + keep), scan[2][i]) end
  end
  save({ key = key.meta }, { redate = scan[1] ~= '0' and scan[1] })
  return scan[1] ~= '0'
end

local more = redate_ended()
if runs_clock then fire_due(key.deadlines, service_time()) end
fire_due(key.timers, now)
more = regroup_some() or more
return { 'more', (more or fired >= arg.limit or has_read_enough()) and 1 or 0, 'overdue_tasks', tasks }
