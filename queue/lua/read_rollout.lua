-- Reads a rollout, or takes the one that has been due longest.
--
-- Arguments: id; or hide, for how long the one that is taken is not due again.
-- Reply: {now, clock, rollout (its view, or nil), inputs and reports (of one that was taken),
--   next (when one is due, if none was taken, or 0)}.
-- Refusals: none.
-- Needs: when_full, rollouts

local most_reports = 100
local id, inputs, reports, soonest = arg.id, '', {}, 0
if arg.hide then
  local first = call('ZRANGE', key.rollouts_due, 0, 0, 'WITHSCORES')
  if first[1] and tonumber(first[2]) <= now then
    id = first[1]
    call('ZADD', key.rollouts_due, format_int(now + arg.hide), id)
    call('HSET', key.rollout(id), 'taken', 1)
    inputs, reports = call('HGET', key.rollout(id), 'inputs') or '', call('LRANGE', key.rollout_reports(id), 0, most_reports - 1)
  else
    soonest = tonumber(first[2]) or 0
  end
end
return { 'now', now, 'clock', service_time(), 'rollout', id ~= nil and view_of_rollout(id), 'inputs', inputs,
  'reports', reports, 'next', soonest }
