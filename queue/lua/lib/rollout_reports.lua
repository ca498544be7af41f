-- How a rollout learns that one of its changes is over, without looking.
--
-- Gives: tell_rollout

-- tell_rollout leaves the last report of a request's change with the rollout that made it, and makes that
-- due. One that a replica has taken becomes due when that turn ends.
local function tell_rollout(r, report)
  local id = r.rollout
  save(r, { rollout = false, rollout_change = false })
  if call('EXISTS', key.rollout(id)) == 0 then return end
  call('RPUSH', key.rollout_reports(id), '{"request":"' .. r.id .. '","change":' .. report .. '}')
  if call('HEXISTS', key.rollout(id), 'taken') == 1 then return end
  call('ZADD', key.rollouts_due, format_int(now), id)
  wake('rollout:')
end
