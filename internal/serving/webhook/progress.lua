-- Stores how far delivery has come, unless the hook has been removed meanwhile.
-- KEYS: hooks, progress. ARGV: the hook's name, its ID, its progress.
local hook = redis.call('HGET', KEYS[1], ARGV[1])
if not hook or cjson.decode(hook).id ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
return 1
