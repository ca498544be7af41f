-- Renews some of a replica's leases on environments, and takes those that nobody holds.
--
-- A replica with many leases makes them long, so as to renew only a few at a time. It then
-- shows that it is alive as their holder, and whoever finds that it is not ends them.
--
-- Arguments: held (environment to token); ttl; stretch, by which those are made longer; holder;
--   dropped (environment to token), long leases to end now; token and limit for the new leases.
-- Reply: {kept (each environment still held, to its news counter), taken (a list), alive (0 if the
--   holder had lapsed, or is new)}.
-- Refusals: none.
-- Needs: when_full

local function end_lease(id, token)
  if call('HGET', key.environment(id), 'lease') == token then call('ZADD', key.leases, 'XX', 0, id) end
end

local alive = false
if arg.holder then
  alive = (tonumber(call('ZSCORE', key.holders, arg.holder)) or 0) > now
  call('ZADD', key.holders, format_int(now + arg.ttl), arg.holder)
end
for id, token in pairs(arg.dropped or {}) do
  call('SREM', key.held(arg.holder), id .. ' ' .. token)
  end_lease(id, token)
end

local kept, taken = {}, {}
for id, token in pairs(arg.held or {}) do
  local e = call('HMGET', key.environment(id), 'lease', 'news')
  if holds_lease({ id = id, lease = e[1] }, token) then
    call('ZADD', key.leases, format_int(now + arg.ttl + (arg.stretch or 0)), id)
    if arg.stretch then call('SADD', key.held(arg.holder), id .. ' ' .. token) end
    kept[#kept + 1], kept[#kept + 2] = id, e[2] or '0'
  end
end

local dead = call('ZRANGEBYSCORE', key.holders, '-inf', format_int(now), 'LIMIT', 0, 1)[1]
if dead then
  for _, member in ipairs(call('SPOP', key.held(dead), 4 * arg.limit)) do end_lease(string.match(member, '(%S+) (%S+)')) end
  if call('EXISTS', key.held(dead)) == 0 then call('ZREM', key.holders, dead) end
end

-- A lease that was evicted or deleted would leave its environment with no worker.
if call('ZCARD', key.leases) < call('SCARD', key.environments) then
  for _, id in ipairs(call('SMEMBERS', key.environments)) do call('ZADD', key.leases, 'NX', 0, id) end
end

for _, id in ipairs(call('ZRANGEBYSCORE', key.leases, '-inf', format_int(now), 'LIMIT', 0, arg.limit)) do
  if call('EXISTS', key.environment(id)) == 1 then
    call('HSET', key.environment(id), 'lease', arg.token)
    call('ZADD', key.leases, format_int(now + arg.ttl), id)
    taken[#taken + 1] = id
  else
    call('ZREM', key.leases, id)
    call('SREM', key.environments, id)
    call('SREM', key.building, id)
  end
end
return { 'kept', kept, 'taken', taken, 'alive', alive and 1 or 0 }
