-- Sorted sets of IDs by when to look at them, as schedules and rollouts have.
--
-- Gives: take_due

-- take_due returns the ID that has been due longest, which is then not due again for a
-- while. If none is due, it returns nil and when one will be, or 0 if the set is empty.
local function take_due(set, hide)
  local first = call('ZRANGE', set, 0, 0, 'WITHSCORES')
  if not first[1] or tonumber(first[2]) > now then return nil, tonumber(first[2]) or 0 end
  call('ZADD', set, format_int(now + hide), first[1])
  return first[1], 0
end
