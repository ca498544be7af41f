-- Archives a template, or restores it.
--
-- ARGV  2 "archive" or "restore", 3 the reason
-- Returns {"ok", entry}.
if ARGV[2] == 'archive' then
  redis.call('HSET', index, 'archived', ARGV[3])
else
  redis.call('HDEL', index, 'archived')
end
return { 'ok', record({}) }
