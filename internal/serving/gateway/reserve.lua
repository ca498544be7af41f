-- Gives a route a TCP port. The search goes round the range, so that a port
-- rests for as long as it can before its last user's clients meet a stranger.
-- KEYS: routes, stages, holders, ports, cursor, log, released
-- ARGV: the route's name, lowest port, highest port, a port to give back (or 0)
-- Returns the route's port, or 0 if none is free.
local name, low, high = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local held = redis.call('HGET', KEYS[4], name)
if held and held ~= ARGV[4] then
  return tonumber(held)
end
local size = high - low + 1
local last = tonumber(redis.call('GET', KEYS[5])) or high
local found = 0
for step = 1, size do
  local port = low + (last - low + step) % size
  if redis.call('HSETNX', KEYS[3], port, name) == 1 then
    found = port
    break
  end
end
if held then
  redis.call('HDEL', KEYS[3], held)
  redis.call('HDEL', KEYS[4], name)
end
if found ~= 0 then
  redis.call('HSET', KEYS[4], name, found)
  redis.call('SET', KEYS[5], found)
end
return found
