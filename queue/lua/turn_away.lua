--use events lanes stop tasks
-- Fails a waiting request, or holds it until its tasks are decided.
-- arg: token, id, pins, inputs, reason, and failure (JSON) or tasks.
if not holds_role('admitter', arg.token) then return not_admitter() end
local r = request(arg.id)
if not as_read(r) then return refuse('stale', 'the request has changed') end
if arg.failure then
  stop(r, 'failed', arg.reason, arg.failure)
  return 1
end
leave_lane(r)
save(r, { hold = 'approval', reason = arg.reason })
if not ask(r, arg.tasks or {}) then let_through(r) end
return 1
