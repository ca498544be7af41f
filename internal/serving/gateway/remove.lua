-- Removes a stage's route, frees its port and tells every replica.
-- KEYS: routes, stages, holders, ports, cursor
-- ARGV: the stage's key, the channel
-- Returns the route's name, or "" if there was none.
local name = redis.call('HGET', KEYS[2], ARGV[1])
if not name then
  return ''
end
local port = redis.call('HGET', KEYS[4], name)
if port then
  redis.call('HDEL', KEYS[3], port)
  redis.call('HDEL', KEYS[4], name)
end
redis.call('HDEL', KEYS[1], name)
redis.call('HDEL', KEYS[2], ARGV[1])
redis.call('PUBLISH', ARGV[2], name)
return name
