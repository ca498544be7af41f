-- Reads the ring, making it first if there is none.
-- KEYS: ring, retired
-- ARGV: two fresh seeds
-- Returns current, next, previous ("" if none), then the seeds still in grace.
if redis.call('EXISTS', KEYS[1]) == 0 then
  -- A full Redis lets a script go on that has written already, and an operator needs a token then too.
  redis.call('HDEL', KEYS[1], 'current')
  redis.call('HSET', KEYS[1], 'current', ARGV[1], 'next', ARGV[2])
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local seeds = redis.call('HMGET', KEYS[1], 'current', 'next', 'previous')
seeds[3] = seeds[3] or ''
for _, seed in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], now, '+inf')) do
  seeds[#seeds + 1] = seed
end
return seeds
