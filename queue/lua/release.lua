-- Cancels or releases a request, in any state.
--
-- Arguments: id, reason, force; if_state, the state that it must be in.
-- Reply: its view.
-- Refusals: not_found if there is no such request; stale if it is in another state; conflict if
--   others depend on it, without force.
-- Needs: marks, members, stop, view, arrays, seen

local r = load_any_request(arg.id)
if not r then return refuse_no_request(arg.id) end
local unseen = check_seen(r)
if unseen then return refuse('stale', unseen) end
if is_ending(r) then return view_of(r) end
local dependants = arg.force and {} or sorted_members(key.dependants(r.id))
if #dependants > 0 then
  return refuse('conflict', 'other requests depend on this one (' .. table.concat(dependants, ', ', 1, math.min(#dependants, 5))
    .. '); release them first, or use --force (over HTTP, force=true)')
end
if r.unstored then
  mark_member(r, 'r')
  nudge('followers', r.id)
else
  stop_request(r, 'released', arg.reason)
end
if r.total then advance_array(r) end
return view_of((r.unstored or r.total) and load_any_request(r.id) or r)
