-- Returns an account's name. One that has none gets the name that it wants, unless that is
-- another's: then, or if it wants none, the answer is ''.
-- KEYS: names (a name to its account), accounts ("ACCOUNT CLAIM" to the name that it last had)
-- ARGV: the account, the claim that names it, the name that it wants or ''
local account, field, wanted = ARGV[1], ARGV[1] .. ' ' .. ARGV[2], ARGV[3]
local held = redis.call('HGET', KEYS[2], field)
if held and redis.call('HGET', KEYS[1], held) == account then return held end
if wanted == '' or (redis.call('HGET', KEYS[1], wanted) or account) ~= account then return '' end
redis.call('HSET', KEYS[1], wanted, account)
redis.call('HSET', KEYS[2], field, wanted)
return wanted
