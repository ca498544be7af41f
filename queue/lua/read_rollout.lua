-- Reads a rollout, or takes the one that has been due longest.
--
-- Arguments: id; or hide, for how long the one that is taken is not due again.
-- Reply: {now, clock, rollout (its view, or nil), inputs and reports (of one that was taken),
--   next (when one is due, if none was taken, or 0)}.
-- Refusals: none.
-- Needs: when_full, due, rollouts

local most_reports = 100
local id, inputs, reports, soonest = arg.id, '', {}, 0
if arg.hide then id, soonest = take_due(key.rollouts_due, arg.hide) end
if arg.hide and id then
  call('HSET', key.rollout(id), 'taken', 1)
  inputs, reports = call('HGET', key.rollout(id), 'inputs') or '', call('LRANGE', key.rollout_reports(id), 0, most_reports - 1)
end
return { 'now', now, 'clock', service_time(), 'rollout', id ~= nil and view_of_rollout(id), 'inputs', inputs,
  'reports', reports, 'next', soonest }
