-- Stores an invitation, which Redis removes when it expires.
-- KEYS: invitations, the invitation, its roster
-- ARGV: id, lifetime in ms, template, seats, author, digest of the link's code, key for guests' tokens,
--   class, for how many ms the roster outlasts it, and then each listed student's owner and entry
-- Returns the expiry in ms.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expires = string.format('%.0f', now + tonumber(ARGV[2]))
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
redis.call('ZADD', KEYS[1], expires, ARGV[1])
redis.call('HSET', KEYS[2], 'template', ARGV[3], 'seats', ARGV[4], 'by', ARGV[5],
  'code', ARGV[6], 'key', ARGV[7], 'expires', expires, 'class', ARGV[8], 'listed', ARGV[10] and 1 or 0)
redis.call('PEXPIREAT', KEYS[2], expires)
for i = 10, #ARGV, 2 do
  redis.call('HSET', KEYS[3], ARGV[i], ARGV[i + 1])
end
redis.call('PEXPIREAT', KEYS[3], string.format('%.0f', expires + ARGV[9]))
return tonumber(expires)
