--use when_full events lanes start stop
-- Advances the outage clock and fires the timers that are due.
-- arg: outage, limit. Returns {how many fired, the tasks that timed out}.
local gap = now - (tonumber(call('HGET', key.meta, 'tick')) or now)
if gap > 0 and (arg.outage or gap > longest_tick) then call('HINCRBY', key.meta, 'lost', int(gap)) end
call('HSET', key.meta, 'tick', int(now))
call('HSETNX', key.meta, 'format', format)

local fire = {}

function fire.ready(r)
  if r.state ~= 'waiting' then return end
  save(r, { hold = false })
  join_lane(r)
end

function fire.wait(r)
  if r.state ~= 'waiting' then return end
  local detail = 'not admitted within its max_wait of ' .. r.max_wait / 1000 .. 's'
  stop(r, 'failed', detail, object({ class = 'permanent', reason = 'wait_timeout', detail = detail }))
end

fire['idle-warning'] = function(r)
  local e = environment(r.environment)
  local left = math.min(e.warn, e.idle)
  emit(r, 'warning', object({ reason = 'idle', remaining_ms = left, idle_ms = e.idle - left,
    detail = 'will be released in ' .. left / 1000 .. 's unless it is used' }))
end

-- Being depended on counts as being used.
function fire.idle(r)
  local e = environment(r.environment)
  if call('EXISTS', key.dependants(r.id)) == 1 then return restart_idle_timers(r, e) end
  stop(r, 'released', 'idle for ' .. e.idle / 1000 .. 's')
end

fire['expire-warning'] = function(r)
  local left = math.max(r.expires - now, 0)
  emit(r, 'warning', object({ reason = 'expiry', remaining_ms = left,
    detail = 'its lease ends in ' .. math.ceil(left / 1000) .. 's' }))
end

function fire.expire(r) stop(r, 'released', 'its lease ended') end

function fire.forget(r)
  for _ = 1, 200 do
    local event = r.last ~= '' and call('XRANGE', key.events, r.last, r.last)[1]
    if not event then
      call('ZREM', key.requests, r.id)
      call('ZREM', key.in_state(r.state), r.id)
      call('ZREM', key.of_owner(r.owner), r.id)
      call('ZREM', key.of_template(r.template), r.id)
      if r.name and call('HGET', key.name(r.name), r.owner) == r.id then call('HDEL', key.name(r.name), r.owner) end
      if r.idempotency_key then call('HDEL', key.idempotency, r.owner .. '\n' .. r.idempotency_key) end
      return call('DEL', r.key, key.tasks(r.id))
    end
    call('XDEL', key.events, r.last)
    r.last = event[2][2]
  end
  save(r, { last = r.last })
  call('ZADD', key.timers, int(now), 'forget:' .. r.id)
end

local fired, tasks = 0, {}
for timers, time_now in pairs({ [key.timers] = now, [key.deadlines] = service_time() }) do
  for _, timer in ipairs(call('ZRANGEBYSCORE', timers, '-inf', int(time_now), 'LIMIT', 0, arg.limit)) do
    local kind, subject = string.match(timer, '^(.-):(.*)$')
    if kind == 'task' then
      tasks[#tasks + 1] = subject -- deciding the task removes the timer
    elseif call('ZREM', timers, timer) == 1 then -- or one fired before it cancelled it
      fired = fired + 1
      local r = kind ~= 'unpark' and request(subject)
      if r then fire[kind](r) elseif kind == 'unpark' then unpark(subject) end
    end
  end
end
return { fired, tasks }
