-- Reads an environment for its worker.
--
-- Arguments: environment.
-- Reply: {environment (its hash), request (a view, or nil in a pool), tasks (JSON), inbox (the
--   oldest 100, JSON)}.
-- Refusals: not_found.
-- Needs: view

local flat = call('HGETALL', key.environment(arg.environment))
if #flat == 0 then return refuse('not_found', 'the environment is gone') end
local r = load_request(call('HGET', key.environment(arg.environment), 'request'))
return {
  'environment', flat, 'request', r and view_of(r) or false, 'tasks', r and call('HVALS', key.tasks(r.id)) or {},
  'inbox', call('LRANGE', key.inbox(arg.environment), 0, 99),
}
