-- The environment of a request that sleeps. It keeps its ID and its record, but is in none of the sets
-- that admission and workers read. The request's field `dormant` names it, from the decision to sleep
-- until the next claim.
--
-- Needs: storage, events
-- Gives: enlist_environment, shelve_environment, unshelve_environment, has_waking_dependants, why_not_sleep,
--   time_sleep, fall_asleep

local default_max_sleep = 30 * 24 * 3600 * 1000

-- enlist_environment has a worker take an environment.
local function enlist_environment(id)
  call('SADD', key.environments, id)
  call('ZADD', key.leases, 0, id)
  wake('work')
end

-- shelve_environment keeps what a worker has left, and counts that as stored by the owner.
local function shelve_environment(r, e)
  local bytes = call('HSTRLEN', e.key, 'record')
  count_bytes(r, bytes)
  save(e, { shelved = bytes, slept = '1', lease = false, jobs = false, complete = false, pending = false, pending_since = false })
  save(r, { life_from = r.life_from or r.claimed, claimed = false })
  for _, stage in ipairs(call('HKEYS', key.dependencies(r.id))) do
    call('SADD', key.sleepers(call('HGET', key.dependencies(r.id), stage)), r.id .. ':' .. stage)
  end
end

local function unshelve_environment(r)
  local e = load_environment(r.dormant)
  count_bytes(r, -e.shelved)
  save(e, { shelved = false })
  enlist_environment(e.id)
  return e
end

local function has_waking_dependants(r) return call('SCARD', key.dependants(r.id)) > call('SCARD', key.sleepers(r.id)) end

-- why_not_sleep gives nil for a request that may be put to sleep.
local function why_not_sleep(r)
  if r.total or r.parent then return 'an array and its members cannot sleep' end
  if r.state ~= 'claimed' then return 'only a claimed request can be put to sleep; this one is ' .. r.state end
  if r.changing or r.queued then return 'the request is being changed; put it to sleep when that is over' end
  if has_waking_dependants(r) then return 'other requests that are awake depend on this one (see usher graph); put them to sleep first' end
end

-- time_sleep begins a request's longest sleep.
local function time_sleep(r)
  save(r, { sleep_ends = now + (call('HGET', key.environment(r.dormant), 'max_sleep') or default_max_sleep) })
  call('ZADD', key.timers, r.sleep_ends, 'asleep:' .. r.id)
end

local function fall_asleep(r)
  save(r, { outcome = false })
  time_sleep(r)
  move_request(r, 'asleep', { detail = r.reason }, { failure = r.failure })
end
