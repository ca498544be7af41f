-- Gives a guest a seat, unless they have one, and perhaps a name.
-- KEYS: the invitation, its seats, its roster
-- ARGV: the guest; their entry in the roster, or ''; for how many ms the roster outlasts the invitation
-- Returns 'seated', 'full', 'gone', 'listed' (names come from a list) or 'nameless' (a class needs one).
local seats, expires, class, listed = unpack(redis.call('HMGET', KEYS[1], 'seats', 'expires', 'class', 'listed'))
if not seats then
  return 'gone'
end
local guest, entry, kept = ARGV[1], ARGV[2], string.format('%.0f', expires + ARGV[3])
if entry ~= '' and listed == '1' then
  return 'listed'
end
if entry == '' and class and class ~= '' and redis.call('HEXISTS', KEYS[3], guest) == 0 then
  return 'nameless'
end
if redis.call('SISMEMBER', KEYS[2], guest) == 0 then
  if redis.call('SCARD', KEYS[2]) >= tonumber(seats) then
    return 'full'
  end
  redis.call('SADD', KEYS[2], guest)
  redis.call('PEXPIREAT', KEYS[2], kept)
  redis.call('HINCRBY', KEYS[1], 'taken', 1)
end
if entry ~= '' then
  redis.call('HSET', KEYS[3], guest, entry)
  redis.call('PEXPIREAT', KEYS[3], kept)
end
return 'seated'
