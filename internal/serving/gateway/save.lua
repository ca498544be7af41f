-- Stores a route, unless it was removed meanwhile, and tells every replica.
-- KEYS: routes, stages, holders, ports, cursor, log, released
-- ARGV: the stage's key, the channel, how many changes the log keeps, the route's name, its record
-- Returns 1, or 0 if the route is gone.
if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[4] then
  return 0
end
redis.call('HSET', KEYS[1], ARGV[4], ARGV[5])
announce(ARGV[4])
return 1
