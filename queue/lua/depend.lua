--use events lanes stop
-- Records that a stage of one request uses another request; with none, that it no longer does.
-- arg: id, stage, on.
local r = request(arg.id)
if not r then return no_request(arg.id) end
if arg.on then
  local other = request(arg.on)
  if not other or ending(other) or not r.environment then return refuse('ended', 'the request has ended') end
  if other.id == r.id then return refuse('invalid', 'a request cannot depend on itself') end
end
drop_dependency(r, arg.stage)
if arg.on then
  call('HSET', key.dependencies(r.id), arg.stage, arg.on)
  call('SADD', key.dependants(arg.on), r.id .. ':' .. arg.stage)
  call('SADD', key.shared, arg.on)
end
return 1
