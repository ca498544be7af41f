-- Reads a schedule, or takes the one that has been due longest.
--
-- Arguments: id; or hide, for how long the one that is taken is not due again.
-- Reply: {now, schedule (its view, or nil), next (when one is due, if none was taken, or 0)}.
-- Refusals: none.
-- Needs: when_full, schedules

local id, soonest = arg.id, 0
if arg.hide then
  local first = call('ZRANGE', key.schedules_due, 0, 0, 'WITHSCORES')
  if first[1] and tonumber(first[2]) <= now then
    id = first[1]
    call('ZADD', key.schedules_due, format_int(now + arg.hide), id)
  else
    soonest = tonumber(first[2]) or 0
  end
end
return { 'now', now, 'schedule', id ~= nil and view_of_schedule(id, true), 'next', soonest }
