-- Puts a failed request at the back of the list, with a new budget. For an array, ended or not, it
-- does that with the members that have failed.
--
-- Arguments: id; limited, if the limits on waiting requests apply; if_state, the state that it must be in.
-- Reply: its view.
-- Refusals: not_found if there is no such request; conflict if it has not failed, its invitation has
--   ended, or what it comes after has still not ended as it must; name_taken; limit; stale if
--   it is in another state.
-- Needs: waiting, members, lanes, stop, view, arrays, after, seen

local asked = load_any_request(arg.id)
local r = asked and load_request(asked.parent) or asked
if not r or r.forgotten then return refuse_no_request(arg.id) end
local unseen = check_seen(asked)
if unseen then return refuse('stale', unseen) end
if asked.state ~= 'failed' and not asked.total then
  return refuse('conflict', 'only a failed request can be retried; this one is ' .. asked.state)
end
if r.deadline and tonumber(r.deadline) <= now then return refuse('conflict', 'the request\'s invitation has ended') end
if r.total and (tonumber(r.members_failed) or 0) == 0 then return refuse('conflict', 'no member of the array has failed') end
if r.state ~= 'failed' and is_ending(r) then
  return refuse('conflict', 'the array is ' .. r.state .. ', so its members cannot be retried')
end
local full = arg.limited and check_waiting(r, asked.total and tonumber(r.members_failed))
if full then return refuse('limit', full) end

if r.state == 'failed' then
  local namesake = r.name and load_request(call('HGET', key.name(r.name), r.owner))
  if namesake and not is_ending(namesake) then
    return refuse('name_taken', 'the name "' .. r.name .. '" now belongs to the live request ' .. namesake.id)
  end
  local never = r.awaits and check_predecessors(r)
  if never then return refuse('conflict', never .. '; retry that first, or submit this again') end
  if r.name then call('HSET', key.name(r.name), r.owner, r.id) end
  clear_outcome(r)
  save(r, { hold = lasting_hold(r), admitted = not r.total and r.admitted })
  if r.not_before and tonumber(r.not_before) > now then hold_until(r, 'not_before', r.not_before) end
  start_waiting(r, nil, { detail = 'retried' })
end
if not r.total then return view_of(r) end
retry_members(r, asked.parent and asked)
start_reading_anew()
advance_array(r)
return view_of(load_any_request(arg.id))
