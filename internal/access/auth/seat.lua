-- Gives a guest a seat, unless they have one.
-- KEYS: the invitation, its seats
-- ARGV: the guest
-- Returns 'seated', 'full' or 'gone'.
local seats, expires = unpack(redis.call('HMGET', KEYS[1], 'seats', 'expires'))
if not seats then
  return 'gone'
end
if redis.call('SISMEMBER', KEYS[2], ARGV[1]) == 1 then
  return 'seated'
end
if redis.call('SCARD', KEYS[2]) >= tonumber(seats) then
  return 'full'
end
redis.call('SADD', KEYS[2], ARGV[1])
redis.call('PEXPIREAT', KEYS[2], expires)
redis.call('HINCRBY', KEYS[1], 'taken', 1)
return 'seated'
