-- From admission to the claim.

local function observe(phase, template, ms)
  local field = phase .. ':' .. template
  local mean = tonumber(call('HGET', key.observed, field))
  call('HSET', key.observed, field, int(mean and mean + (ms - mean) / 5 or ms))
end

local function pool_of(spec) return string.sub(redis.sha1hex(spec.pins .. '\n' .. spec.inputs), 1, 16) end

local function create_environment(id, secret, spec, needs)
  local e = { id = id, key = key.environment(id) }
  save(e, { template = spec.template, pins = spec.pins, inputs = spec.inputs, shape = spec.shape,
    needs = needs, secret = secret, admitted = now, version = 0, news = 0 })
  call('SADD', key.environments, id)
  call('SADD', key.building, id)
  call('ZADD', key.leases, 0, id)
  wake('work')
  return e
end

local function restart_idle_timers(r, e)
  local idle, warn = tonumber(e.idle) or 0, tonumber(e.warn) or 0
  call('ZREM', key.deadlines, 'idle:' .. r.id, 'idle-warning:' .. r.id)
  if idle == 0 then return end
  local at = service_time() + idle
  call('ZADD', key.deadlines, int(at), 'idle:' .. r.id)
  if warn > 0 then call('ZADD', key.deadlines, int(at - warn), 'idle-warning:' .. r.id) end
end

-- set_expiry ends the request at its ttl or the template's max, whichever is less.
local function set_expiry(r, e)
  local life, max, warn = tonumber(r.ttl) or 0, tonumber(e.max) or 0, tonumber(e.warn) or 0
  if max > 0 and (life == 0 or life > max) then life = max end
  call('ZREM', key.timers, 'expire:' .. r.id, 'expire-warning:' .. r.id)
  save(r, { expires = life > 0 and r.claimed + life })
  if life == 0 then return end
  call('ZADD', key.timers, r.expires, 'expire:' .. r.id)
  if warn > 0 then call('ZADD', key.timers, int(r.expires - warn), 'expire-warning:' .. r.id) end
end

local function claim(r, e)
  save(r, { claimed = now, reason = false, stage = false, failure = false })
  restart_idle_timers(r, e)
  set_expiry(r, e)
  observe('start', r.template, now - r.admitted)
  move(r, 'claimed', { took_ms = now - r.admitted }, { outputs = e.outputs })
  tell_dependants(r)
end

-- bind takes a request off the list and gives it an environment.
local function bind(r, e)
  serve(r)
  stop_waiting(r)
  count('owner_live', r.owner, 1)
  count('template_live', r.template, 1)
  save(r, { environment = e.id, epoch = (r.epoch or 0) + 1, admitted = now, reason = false, status = false })
  save(e, { request = r.id, pool = false })
  move(r, 'starting', { waited_ms = math.max(service_time() - r.since, 1) }) -- none would read as a resume
end

local function too_many_starting()
  local limit = setting('max_starting')
  return limit > 0 and call('ZCARD', key.in_state('starting')) >= limit
end

local function leave_pool(e)
  call('ZREM', key.pool(e.pool), e.id)
  call('SREM', key.warm, e.id)
end

-- take_warm binds a request to the oldest ready member of its pool, if any.
local function take_warm(r)
  local pool = pool_of(r)
  local e = environment((first(key.pool(pool))))
  if not e or (not e.complete and too_many_starting()) then return false end
  leave_pool(e)
  call('HINCRBY', key.taken, pool, 1)
  bind(r, e)
  if e.complete then claim(r, e) else call('SADD', key.building, e.id) end
  overrule(e.id)
  wake('list')
  return true
end
