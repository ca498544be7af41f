-- Stores a route, unless it was removed meanwhile, and tells every replica.
-- KEYS: routes, stages, holders, ports, cursor
-- ARGV: the stage's key, the route's name, its record, the channel
-- Returns 1, or 0 if the route is gone.
if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[2] then
  return 0
end
redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
redis.call('PUBLISH', ARGV[4], ARGV[2])
return 1
