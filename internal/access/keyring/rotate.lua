-- Moves every key back one place. The one that falls off stays in grace.
-- KEYS: ring, retired
-- ARGV: a fresh seed, the grace in ms
local previous, current, upcoming = unpack(redis.call('HMGET', KEYS[1], 'previous', 'current', 'next'))
if not current then
  return 0
end
-- A call that is sent again after a lost reply must not rotate twice.
if upcoming == ARGV[1] then
  return 1
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now)
if previous then
  redis.call('ZADD', KEYS[2], now + tonumber(ARGV[2]), previous)
end
redis.call('HSET', KEYS[1], 'previous', current, 'current', upcoming, 'next', ARGV[1])
return 1
