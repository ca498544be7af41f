--use when_full
-- Renews a replica's leases on environments and takes those that nobody holds.
-- arg: held (environment to token), ttl, token (for new leases), limit.
-- Returns {each environment still held and its news counter, those newly taken}.
local kept, taken = {}, {}
for id, token in pairs(arg.held or {}) do
  local e = call('HMGET', key.environment(id), 'lease', 'news')
  if holds_lease({ id = id, lease = e[1] }, token) then
    call('ZADD', key.leases, int(now + arg.ttl), id)
    kept[#kept + 1], kept[#kept + 2] = id, e[2]
  end
end

-- A lease that was evicted or deleted would leave its environment with no worker.
if call('ZCARD', key.leases) < call('SCARD', key.environments) then
  for _, id in ipairs(call('SMEMBERS', key.environments)) do call('ZADD', key.leases, 'NX', 0, id) end
end

for _, id in ipairs(call('ZRANGEBYSCORE', key.leases, '-inf', int(now), 'LIMIT', 0, arg.limit)) do
  if call('EXISTS', key.environment(id)) == 1 then
    call('HSET', key.environment(id), 'lease', arg.token)
    call('ZADD', key.leases, int(now + arg.ttl), id)
    taken[#taken + 1] = id
  else
    call('ZREM', key.leases, id)
    call('SREM', key.environments, id)
    call('SREM', key.building, id)
  end
end
return { kept, taken }
