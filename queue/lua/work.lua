--use events lanes view
-- Reads an environment: {its fields, its request's view, the request's tasks, its inbox}.
-- arg: environment.
local flat = call('HGETALL', key.environment(arg.environment))
if #flat == 0 then return refuse('not_found', 'the environment is gone') end
local r = request(call('HGET', key.environment(arg.environment), 'request'))
return { flat, r and view(r) or {}, r and call('HVALS', key.tasks(r.id)) or {},
  call('LRANGE', key.inbox(arg.environment), 0, 99) }
