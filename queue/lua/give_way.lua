-- Removes an environment to free its room: a pool's member, or that of a request not yet claimed,
-- which goes back to its old place at no cost to its budget.
--
-- Arguments: token, environment; request, as it was read; reason.
-- Reply: 1.
-- Refusals: lease_lost if the token is not the admitter's; stale if the environment has another
--   request, or that is claimed or stopping.
-- Needs: start, stop

if not holds_role('admitter', arg.token) then return refuse_not_admitter() end
local e = load_environment(arg.environment)
if not e or e.request ~= arg.request then return refuse('stale', 'the environment has changed hands') end
local r = load_request(e.request)
if not r then
  leave_pool(e)
  save(e, { stop = '1' })
  call('SREM', key.building, e.id)
  log_change('environments', e.id)
  overrule_worker(e.id)
elseif r.state == 'starting' or r.state == 'pending' then
  save(r, { back = 'place' })
  stop_request(r, 'waiting', arg.reason)
else
  return refuse('stale', 'the request is ' .. r.state)
end
return 1
