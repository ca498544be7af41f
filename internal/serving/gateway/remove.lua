-- Removes a stage's route, frees its port and tells every replica. Of an HTTP route it keeps whose it was.
-- KEYS: routes, stages, holders, ports, cursor, log, released
-- ARGV: the stage's key, the channel, how many changes the log keeps,
--   the request (or ""), the seconds for which that is kept, how many are kept
-- Returns the route's name, or "" if there was none.
local name = redis.call('HGET', KEYS[2], ARGV[1])
if not name then
  return ''
end
local port = redis.call('HGET', KEYS[4], name)
if port then
  redis.call('HDEL', KEYS[3], port)
  redis.call('HDEL', KEYS[4], name)
end
local served = redis.call('HDEL', KEYS[1], name) == 1
redis.call('HDEL', KEYS[2], ARGV[1])
if served and not port and ARGV[4] ~= '' then
  local key = KEYS[7] .. ':' .. name
  redis.call('SET', key, ARGV[4], 'EX', ARGV[5])
  if redis.call('RPUSH', KEYS[7], key) > tonumber(ARGV[6]) then
    redis.call('DEL', redis.call('LPOP', KEYS[7]))
  end
  redis.call('EXPIRE', KEYS[7], ARGV[5])
end
announce(name)
return name
