-- Fails a waiting request, or holds it until its tasks are decided.
--
-- Arguments: token; id, pins, and inputs or changes of the request as it was read; reason; failure
--   (JSON) or tasks.
-- Reply: 1.
-- Refusals: lease_lost if the token is not the admitter's; stale if the request has changed.
-- Needs: lanes, stop, tasks

if not holds_role('admitter', arg.token) then return refuse_not_admitter() end
local r = load_request(arg.id)
if not is_as_read(r, arg) then return refuse('stale', 'the request has changed') end
if arg.failure then
  stop_request(r, 'failed', arg.reason, arg.failure)
  return 1
end
if r.room then refile(r, { room = false }) end
reprieve_victims(r)
leave_lane(r)
save(r, { hold = 'approval', reason = arg.reason })
if not ask_for_tasks(r, arg.tasks or {}) then lift_approval_hold(r) end
return 1
