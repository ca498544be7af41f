-- Reads, at one instant, the entries of some subjects under some prefixes.
--
-- ARGV: number of prefixes, the prefixes, the subjects.
-- Returns {now, id, record, id, record, …}, a subject's entries together.
local first = 2 + tonumber(ARGV[1])
local reply = { string.format('%.0f', now) }
for s = first, #ARGV do
  for p = 2, first - 1 do
    for _, path in ipairs(paths_under(ARGV[s], ARGV[p])) do
      local id = ARGV[s] .. ' ' .. path
      local record = redis.call('HGET', entries, id)
      if record then
        reply[#reply + 1] = id
        reply[#reply + 1] = record
      end
    end
  end
end
return reply
