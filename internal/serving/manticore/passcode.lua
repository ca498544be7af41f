-- Returns a request's passcode, giving it one if it has none.
-- KEYS: passcodes, requests
-- ARGV: the request's ID, a fresh passcode
if redis.call('HSETNX', KEYS[2], ARGV[1], ARGV[2]) == 1 then
  redis.call('HSET', KEYS[1], ARGV[2], ARGV[1])
end
return redis.call('HGET', KEYS[2], ARGV[1])
