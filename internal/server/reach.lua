-- Says what one replica reaches, and finds the most that any other does.
-- KEYS: the hash of replicas, each with "REACH EXPIRY"
-- ARGV: this replica's ID, its reach (0 withdraws it), how long that holds in ms
-- Returns the greatest reach of the others, or 0.
local replicas, id, reach, life = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Deleting comes first, since a full Redis lets a script go on that has written already.
redis.call('HDEL', replicas, id)
local best, others = 0, redis.call('HGETALL', replicas)
for i = 1, #others, 2 do
  local theirs, expiry = string.match(others[i + 1], '^(%d+) (%d+)')
  if tonumber(expiry) > now then
    best = math.max(best, tonumber(theirs))
  else
    redis.call('HDEL', replicas, others[i])
  end
end
if reach > 0 then
  redis.call('HSET', replicas, id, string.format('%d %.0f', reach, now + life))
  redis.call('PEXPIRE', replicas, life)
end
return best
