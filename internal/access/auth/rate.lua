-- Takes one call from an owner's allowance (the generic cell rate algorithm).
-- KEYS: the owner's rate key
-- ARGV: what one call costs, and the whole allowance, both in microseconds
-- Returns 0, or the microseconds until a call would be allowed.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local whole = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + tonumber(ARGV[1])
local over = whole - now - tonumber(ARGV[2])
if over > 0 then
  return over
end
redis.call('SET', KEYS[1], string.format('%.0f', whole), 'PX', math.ceil((whole - now) / 1000))
return 0
