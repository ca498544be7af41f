-- From admission to the claim, which is when a request's environment is ready for use.
--
-- Needs: events, lanes, usage, dormant
-- Gives: observe_duration, pool_of, create_environment, revive_environment, restart_idle_timers, set_expiry,
--   mark_claimed, bind_environment, too_many_starting, leave_pool, take_warm

-- observe_duration adds a duration to the moving mean that estimates are made from.
local function observe_duration(phase, template, ms)
  local field = phase .. ':' .. template
  local mean = tonumber(call('HGET', key.observed, field))
  call('HSET', key.observed, field, format_int(mean and mean + (ms - mean) / 5 or ms))
end

local function pool_of(spec) return string.sub(redis.sha1hex(spec.pins .. '\n' .. spec.inputs), 1, 16) end

local function create_environment(id, secret, spec, needs)
  local e = { id = id, key = key.environment(id) }
  save(e, { template = spec.template, pins = spec.pins, inputs = spec.inputs, shape = spec.shape,
    needs = needs, secret = secret, admitted = now, version = 0, news = 0 })
  call('SADD', key.building, id)
  enlist_environment(id)
  return e
end

-- revive_environment gives a request that wakes its own environment again, to be what the request now is.
-- The admission is the ID that a new one would have had.
local function revive_environment(r, admission, needs)
  local e = unshelve_environment(r)
  save(e, { template = r.template, pins = r.pins, inputs = r.inputs, shape = r.shape, needs = needs, admitted = now,
    finished = false, ran = false })
  save(r, { admission = admission })
  call('SADD', key.building, e.id)
  return e
end

local function restart_idle_timers(r, e)
  local idle, warn = tonumber(e.idle) or 0, tonumber(e.warn) or 0
  call('ZREM', key.deadlines, 'idle:' .. r.id, 'idle-warning:' .. r.id)
  if idle == 0 then return end
  local at = service_time() + idle
  call('ZADD', key.deadlines, format_int(at), 'idle:' .. r.id)
  if warn > 0 then call('ZADD', key.deadlines, format_int(at - warn), 'idle-warning:' .. r.id) end
end

-- set_expiry ends the request at its ttl or the template's max, whichever is less. They count from
-- the claim, unless the request has slept or been renewed since: then from life_from. Neither passes its deadline.
local function set_expiry(r, e)
  local life, max, warn = tonumber(r.ttl) or 0, tonumber(e.max) or 0, tonumber(e.warn) or 0
  if max > 0 and (life == 0 or life > max) then life = max end
  call('ZREM', key.timers, 'expire:' .. r.id, 'expire-warning:' .. r.id)
  local expires, deadline = life > 0 and (r.life_from or r.claimed) + life, tonumber(r.deadline)
  save(r, { expires = deadline and math.min(expires or deadline, deadline) or expires })
  log_change('environments', e.id)
  if not r.expires then return end
  call('ZADD', key.timers, r.expires, 'expire:' .. r.id)
  if warn > 0 then call('ZADD', key.timers, format_int(r.expires - warn), 'expire-warning:' .. r.id) end
end

local function mark_claimed(r, e)
  save(r, { claimed = now, reason = false, stage = false, failure = false, dormant = false, admission = false })
  restart_idle_timers(r, e)
  set_expiry(r, e)
  observe_duration('start', r.template, now - r.admitted)
  move_request(r, 'claimed', { took_ms = now - r.admitted }, { outputs = e.outputs })
  tell_dependants(r)
end

-- bind_environment takes a request off the list and gives it an environment.
local function bind_environment(r, e)
  advance_virtual_time(r)
  stop_waiting(r)
  add_to_count('owner_live', r.owner, 1)
  add_to_count('template_live', r.template, 1)
  save(r, { environment = e.id, epoch = (r.epoch or 0) + 1, admitted = now, reason = false, status = false })
  save(e, { request = r.id, pool = false })
  log_change('environments', e.id)
  -- A wait of 0 would be left out of the event, which would then look like a resume from pending.
  local waited = math.max(service_time() - r.since, 1)
  charge_environment(r, e, waited)
  move_request(r, 'starting', { waited_ms = waited })
end

local function too_many_starting()
  local limit = setting('max_starting')
  return limit > 0 and count_starting() >= limit
end

local function leave_pool(e)
  call('ZREM', key.pool(e.pool), e.id)
  call('SREM', key.warm, e.id)
end

-- take_warm binds a request to the oldest ready member of its pool, if any.
local function take_warm(r)
  local pool = pool_of(r)
  local e = load_environment((first_in(key.pool(pool))))
  if not e or (not e.complete and too_many_starting()) then return false end
  leave_pool(e)
  call('HINCRBY', key.taken, pool, 1)
  bind_environment(r, e)
  if e.complete then mark_claimed(r, e) else call('SADD', key.building, e.id) end
  overrule_worker(e.id)
  wake('list')
  return true
end
