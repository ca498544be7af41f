-- Stores an invitation, which Redis removes when it expires.
-- KEYS: invitations, the invitation
-- ARGV: id, lifetime in ms, template, seats, author, digest of the link's code, key for guests' tokens
-- Returns the expiry in ms.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expires = string.format('%.0f', now + tonumber(ARGV[2]))
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
redis.call('ZADD', KEYS[1], expires, ARGV[1])
redis.call('HSET', KEYS[2], 'template', ARGV[3], 'seats', ARGV[4], 'by', ARGV[5],
  'code', ARGV[6], 'key', ARGV[7], 'expires', expires)
redis.call('PEXPIREAT', KEYS[2], expires)
return tonumber(expires)
