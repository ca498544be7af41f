--use events lanes start stop
-- Removes an environment to free its room: a pool's member, or that of a request
-- not yet claimed, which goes back to its old place at no cost to its budget.
-- arg: token, environment, request, reason.
if not holds_role('admitter', arg.token) then return not_admitter() end
local e = environment(arg.environment)
if not e or e.request ~= arg.request then return refuse('stale', 'the environment has changed hands') end
local r = request(e.request)
if not r then
  leave_pool(e)
  save(e, { stop = '1' })
  call('SREM', key.building, e.id)
  overrule(e.id)
elseif r.state == 'starting' or r.state == 'pending' then
  save(r, { back = 'place' })
  stop(r, 'waiting', arg.reason)
else
  return refuse('stale', 'the request is ' .. r.state)
end
return 1
