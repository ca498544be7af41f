-- Removes entries whose time is up.
--
-- ARGV: the most to remove.
-- Returns {entries removed, latest change}.
local due = redis.call('ZRANGEBYSCORE', expiry, '-inf', now, 'LIMIT', 0, ARGV[1])
for _, id in ipairs(due) do
  live(string.match(id, '^(%S+) (%S+)$'))
  redis.call('ZREM', expiry, id)
end
return { #due, latest() }
