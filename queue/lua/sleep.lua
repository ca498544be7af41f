-- Has a claimed request put to sleep.
--
-- Arguments: id, reason; if_state, the state that it must be in.
-- Reply: 1, also if it is asleep or on its way there.
-- Refusals: not_found if there is no such request; stale if it is in another state; conflict if
--   it may not sleep now.
-- Needs: members, dormant, stop, seen

local r = load_any_request(arg.id)
if not r then return refuse_no_request(arg.id) end
local unseen = check_seen(r)
if unseen then return refuse('stale', unseen) end
if r.state == 'asleep' or r.outcome == 'asleep' then return 1 end
local why = why_not_sleep(r)
if why then return refuse('conflict', why) end
stop_request(r, 'asleep', arg.reason)
return 1
