--use events lanes stop view
-- Cancels or releases a request, in any state.
-- arg: id, reason, force, if_state. Returns its view.
local r = request(arg.id)
if not r then return no_request(arg.id) end
if arg.if_state and arg.if_state ~= r.state then return refuse('stale', 'the request is ' .. r.state) end
if ending(r) then return view(r) end
local dependants = call('SRANDMEMBER', key.dependants(r.id), 5)
if #dependants > 0 and not arg.force then
  return refuse('conflict', 'other requests depend on this one (' .. table.concat(dependants, ', ')
    .. '); release them first, or use force')
end
stop(r, 'released', arg.reason)
return view(r)
