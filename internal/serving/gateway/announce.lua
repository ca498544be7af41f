-- Goes before the scripts that change a route, whose KEYS and first three ARGV it reads.
-- Gives: announce

-- announce tells every replica of a change, and logs it for one that does not hear.
local function announce(name)
  local number = (redis.call('ZRANGE', KEYS[6], -1, -1, 'WITHSCORES')[2] or 0) + 1
  redis.call('ZADD', KEYS[6], number, name)
  redis.call('ZREMRANGEBYSCORE', KEYS[6], '-inf', number - ARGV[3])
  redis.call('PUBLISH', ARGV[2], name)
end
