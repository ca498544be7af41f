-- Records that a stage of one request uses another request, or that it no longer does.
--
-- Arguments: id, stage; on, the other request, or none.
-- Reply: 1.
-- Refusals: not_found if there is no such request; ended if either has; invalid if they are the
--   same.
-- Needs: stop

local r = load_request(arg.id)
if not r then return refuse_no_request(arg.id) end
if arg.on then
  local other = load_request(arg.on)
  if not other or is_ending(other) or not r.environment then return refuse('ended', 'the request has ended') end
  if other.id == r.id then return refuse('invalid', 'a request cannot depend on itself') end
end
drop_dependency(r, arg.stage)
if arg.on then
  call('HSET', key.dependencies(r.id), arg.stage, arg.on)
  call('SADD', key.dependants(arg.on), r.id .. ':' .. arg.stage)
  local environment = call('SADD', key.shared, arg.on) == 1 and call('HGET', key.request(arg.on), 'environment')
  if environment then log_change('environments', environment) end
end
return 1
