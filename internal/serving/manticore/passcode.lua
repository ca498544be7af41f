-- Returns a request's passcode, giving it one if it has none.
-- KEYS: passcodes, requests, ends
-- ARGV: the request's ID, a fresh passcode, the end of the caller's token
if redis.call('HSETNX', KEYS[2], ARGV[1], ARGV[2]) == 1 then
  redis.call('HSET', KEYS[1], ARGV[2], ARGV[1])
end
if tonumber(ARGV[3]) > tonumber(redis.call('HGET', KEYS[3], ARGV[1]) or 0) then
  redis.call('HSET', KEYS[3], ARGV[1], ARGV[3])
end
return redis.call('HGET', KEYS[2], ARGV[1])
