-- Adds, changes or removes a rollout.
--
-- Arguments: id; was, the version that it must still have, or '' if it must be new; version; record, or
--   none to remove it; inputs; template, and whether it is moving that one's requests; items, each
--   {request, record, from, to, before}; heard, how many reports to drop; due, if its turn is over.
-- Reply: 1.
-- Refusals: stale; conflict if another rollout is moving the template's requests.
-- Needs: rollouts

if rollout_version(arg.id) == arg.version then return 1 end -- its reply was lost
local refusal = check_rollout(arg)
if refusal then return refusal end

if not arg.record then
  call('UNLINK', key.rollout(arg.id), key.rollout_items(arg.id), key.rollout_places(arg.id), key.rollout_reports(arg.id))
  call('ZREM', key.rollouts, arg.id)
  call('ZREM', key.rollouts_due, arg.id)
  return 1
end

if arg.was == '' then
  call('ZADD', key.rollouts, format_int(now), arg.id)
elseif not arg.items then
  call('HDEL', key.meta, '') -- as in when_full.lua, so that a rollout can always be paused
end
store_rollout(arg)
return 1
